#include "daemon/resolver/elf/demangle.h"

#include <string.h>
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Fedora */
#endif

#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

/* The demangler's stack grows with its input. */
#define MANGLED_MAX_BYTES (16 * KIB)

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

static size_t bare_length(const char *symbol) {
        size_t n = 1;

        while (n < MANGLED_MAX_BYTES && symbol[n] && symbol[n] != '@' &&
               !(symbol[n] == '.' && is_compiler_suffix(symbol + n)))
                n++;
        return n;
}

typedef struct Output {
        char *text;
        size_t n;
} Output;

static void output_append(const char *text, size_t size, void *userdata) {
        Output *output = userdata;

        size = MIN(size, NAME_MAX_BYTES - 1 - output->n);
        memcpy(output->text + output->n, text, size);
        output->n += size;
        output->text[output->n] = '\0';
}

const char *demangle(const char *symbol, char ret_name[NAME_MAX_BYTES]) {
        /* Rust goes first, as its legacy names are valid C++ too, with a hash as their last part. */
        static int (*const demanglers[])(const char *, int, demangle_callbackref, void *) = {
                rust_demangle_callback,
                cplus_demangle_v3_callback,
        };
        _cleanup_free_ char *bare = memory_copy(symbol, *symbol ? bare_length(symbol) : 0);

        for (size_t i = 0; i < ELEMENTSOF(demanglers) && bare[0] == '_'; i++)
                if (demanglers[i](bare, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, output_append, &(Output){ ret_name, 0 }))
                        return ret_name;
        output_append(bare, strlen(bare), &(Output){ ret_name, 0 });
        return ret_name;
}
