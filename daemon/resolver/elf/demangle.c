#include "daemon/resolver/elf/demangle.h"

#include <ctype.h>
#include <string.h>
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Fedora */
#endif

#include "proto/base/array.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/table.h"
#include "proto/base/text.h"

/* The demangler's stack grows with its input. */
#define MANGLED_MAX_BYTES (16 * KIB)
#define DEMANGLED_MAX_BYTES MIB
#define RUST_HASH_BYTES strlen("17h0123456789abcdefE")

static bool is_compiler_suffix(const char *text) {
        static const char *const marks[] = { ".cold",       ".constprop", ".isra",   ".part",        ".lto_priv",
                                             ".localalias", ".llvm",      ".__uniq", ".specialized", ".abi0" };

        for (size_t i = 0; i < ELEMENTSOF(marks); i++) {
                const char *rest = text_after(text, marks[i]);

                if (rest && (*rest == '\0' || *rest == '.'))
                        return true;
        }
        return false;
}

size_t symbol_bare_length(const char *symbol) {
        size_t n = *symbol != '\0';

        while (n < MANGLED_MAX_BYTES && symbol[n] && symbol[n] != '@' &&
               !(symbol[n] == '.' && is_compiler_suffix(symbol + n)))
                n++;
        return n;
}

static bool is_ocaml(const char *symbol) {
        return text_after(symbol, "caml") && isupper((unsigned char) symbol[4]) &&
               (strstr(symbol, "__") || strpbrk(symbol, ".$"));
}

static bool is_d(const char *symbol) {
        return text_after(symbol, "_D") && (isdigit((unsigned char) symbol[2]) || strcmp(symbol, "_Dmain") == 0);
}

static bool is_rust_hash(const char *text) {
        return text_after(text, "17h") && strspn(text + 3, "0123456789abcdef") == 16 &&
               text[RUST_HASH_BYTES - 1] == 'E';
}

Mangling symbol_mangling(const char *symbol) {
        if (is_ocaml(symbol))
                return MANGLING_HASHED;
        if (!text_after(symbol, "_Z"))
                return text_after(symbol, "_RN") || text_after(symbol, "_RI") || is_d(symbol) ? MANGLING_TYPED
                                                                                              : MANGLING_NONE;

        size_t n = symbol_bare_length(symbol);
        return n > RUST_HASH_BYTES && is_rust_hash(symbol + n - RUST_HASH_BYTES) ? MANGLING_HASHED : MANGLING_TYPED;
}

/* The family is the last identifier before any template's arguments or operator. */
static uint32_t itanium_family(const char *text) {
        const char *last = text;
        size_t n = 0;

        while (*text && strchr("ZNrVKRO", *text))
                text++;
        for (text = text_after(text, "St") ?: text;; text = last + n) {
                text += *text == 'L';
                if (!isdigit((unsigned char) *text) || is_rust_hash(text))
                        return (uint32_t) hash_bytes(last, n);
                for (n = 0; isdigit((unsigned char) *text) && n < MANGLED_MAX_BYTES; text++)
                        n = 10 * n + (size_t) (*text - '0');
                n = strnlen(last = text, MIN(n, MANGLED_MAX_BYTES));
        }
}

uint32_t symbol_family(const char *symbol) {
        if (text_after(symbol, "_Z"))
                return itanium_family(symbol + 2);
        if (symbol_mangling(symbol) != MANGLING_NONE)
                return 0;

        size_t end = MIN(symbol_bare_length(symbol), strcspn(symbol, "<{~"));
        while (end > 0 && symbol[end - 1] == ':')
                end--;

        const char *colon = memrchr(symbol, ':', end), *last = colon ? colon + 1 : symbol;
        return (uint32_t) hash_bytes(last, (size_t) (symbol + end - last));
}

/* "camlShop__total_123", or from 5.1 on "camlShop.total_123", is Shop.total. "$2b" is "+". */
static char *demangle_ocaml(const char *symbol) {
        char *name = string_copy(symbol), *to = name;
        const char *stamp = strrchr(symbol, '_'), *end = strchr(symbol, '\0');

        if (stamp && stamp[1] && stamp + 1 + strspn(stamp + 1, "0123456789") == end)
                end = stamp;
        for (const char *from = symbol + strlen("caml"); from < end; to++)
                if (text_after(from, "__") || (*from == '$' && strspn(from + 1, "0123456789abcdef") < 2)) {
                        *to = '.';
                        from += *from == '$' ? 1 : 2;
                } else if (*from == '$') {
                        *to = (char) strtoul((const char[]){ from[1], from[2], '\0' }, NULL, 16);
                        from += 3;
                } else
                        *to = *from++;
        *to = '\0';
        return name;
}

/* libiberty always writes the parameters. They are the last parentheses, which only words such as "const" follow. */
static char *demangle_d(const char *symbol, bool with_parameters) {
        char *name = dlang_demangle(symbol, DMGL_DLANG), *at = name ? strrchr(name, ')') : NULL;

        if (with_parameters || !at || strchr(at, '.'))
                return name;
        for (int depth = 1; depth > 0 && at > name; depth += (*at == ')') - (*at == '('))
                at--;
        if (at > name && at[-1] != '!')
                *at = '\0';
        return name;
}

static void output_append(const char *text, size_t size, void *userdata) {
        Bytes *output = userdata;

        array_append(output, text, MIN(size, DEMANGLED_MAX_BYTES - output->n));
}

/* Rust goes first, as its legacy names are valid C++ too, with a hash as their last part. */
static char *demangle_rust_or_itanium(const char *symbol, bool with_parameters) {
        static int (*const demanglers[])(const char *, int, demangle_callbackref, void *) = {
                rust_demangle_callback,
                cplus_demangle_v3_callback,
        };
        int options = DMGL_ANSI | DMGL_NO_RECURSE_LIMIT | (with_parameters ? DMGL_PARAMS | DMGL_RET_DROP : 0);
        bool may_be_rust = text_after(symbol, "_R") || strstr(symbol, "17h");

        for (size_t i = !may_be_rust; i < ELEMENTSOF(demanglers) && symbol[0] == '_'; i++) {
                _cleanup_(array_cleanup) Bytes output = {};

                if (demanglers[i](symbol, options, output_append, &output) && output.n > 0)
                        return memory_copy(output.items, output.n);
        }
        return NULL;
}

char *demangle_whole(const char *symbol, bool with_parameters) {
        _cleanup_free_ char *bare = memory_copy(symbol, symbol_bare_length(symbol));
        char *name = is_ocaml(bare) ? demangle_ocaml(bare)
                     : is_d(bare)   ? demangle_d(bare, with_parameters)
                                    : demangle_rust_or_itanium(bare, with_parameters);

        return name ?: TAKE_PTR(bare);
}

const char *demangle(const char *symbol, char ret_name[NAME_MAX_BYTES]) {
        _cleanup_free_ char *whole = demangle_whole(symbol, false);

        snprintf(ret_name, NAME_MAX_BYTES, "%s", whole);
        return ret_name;
}
