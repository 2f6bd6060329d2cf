#include "daemon/resolver/elf/folded.h"

#include <ctype.h>

#include "daemon/resolver/elf/demangle.h"
#include "proto/base/text.h"

#define FOLDED_MAX 4096

bool image_may_fold(const Image *image) {
        Cursor comments = image_section_bytes(image, ".comment");

        for (const char *comment; (comment = cursor_string(&comments));)
                if (text_after(comment, "Linker: ") || text_after(comment, "mold "))
                        return true;
        return !image_section_bytes(image, ".note.gnu.gold-version").failed;
}

/* A constructor or a destructor has several symbols, which differ in one digit. */
static bool names_are_one_function(const char *a, const char *b) {
        size_t n = symbol_bare_length(a), i = 0;

        if (n != symbol_bare_length(b))
                return false;
        while (i < n && a[i] == b[i])
                i++;
        return i == n || (symbol_mangling(a) == MANGLING_TYPED && i > 0 && strchr("CDI", a[i - 1]) &&
                          isdigit((unsigned char) a[i]) && a[i + 1] != '\0' && strchr("EIBN0123456789", a[i + 1]) &&
                          memcmp(a + i + 1, b + i + 1, n - i - 1) == 0);
}

bool symbol_is_called(const ElfSymbol *symbol, const char *name) {
        if (symbol_mangling(name) != MANGLING_NONE || symbol_mangling(symbol->name) == MANGLING_NONE)
                return names_are_one_function(symbol->name, name);

        _cleanup_free_ char *whole = demangle_whole(symbol->name, false);
        size_t n = strlen(whole) - strlen(name);
        return text_ends_with(whole, name) && (n == 0 || whole[n - 1] == ':');
}

/* Aliases in C are weak, versioned, or have a name that is reserved for libraries. Compilers fold only what is static,
 * or what has no address that a program could compare, as methods have not. */
static bool symbol_may_be_folded(const ElfSymbol *symbol, bool may_fold) {
        const char *name = symbol->name;

        if (symbol->type != STT_FUNC || symbol->size == 0 || strchr(name, '@'))
                return false;
        if (symbol_mangling(name) != MANGLING_NONE)
                return true;
        return symbol->binding != STB_WEAK &&
               !(name[0] == '_' && (name[1] == '_' || isupper((unsigned char) name[1]))) &&
               (may_fold || symbol->is_static);
}

static bool symbols_are_several(const ElfSymbols *list) {
        ARRAY_FOREACH(symbol, list)
                if (!names_are_one_function(symbol->name, list->items->name) ||
                    (symbol->object && list->items->object && symbol->object != list->items->object))
                        return true;
        return false;
}

static int symbol_compare(const void *left, const void *right) {
        const ElfSymbol *a = left, *b = right;

        return strcmp(a->name, b->name) ?: COMPARE(a->object, b->object);
}

/* If DWARF describes the code, the plain names that it does not define are aliases. */
ElfSymbols folded_list(const Symbols *symbols, uint64_t address, bool may_fold, Definitions *definitions) {
        size_t first = symbols_first_from(symbols, address);
        bool is_described = false;
        ElfSymbols list = {};
        ElfSymbol symbol;

        for (size_t i = first; definitions && !is_described && symbols_address(symbols, i) == address &&
                               i < MIN(first + FOLDED_MAX, symbols_count(symbols));
             i++)
                is_described = symbols_get(symbols, i, &symbol) && definitions_find(definitions, &symbol);
        for (size_t i = first;
             i < symbols_count(symbols) && symbols_address(symbols, i) == address && list.n < FOLDED_MAX; i++)
                if (symbols_get(symbols, i, &symbol) && symbol_may_be_folded(&symbol, may_fold) &&
                    (!is_described || symbol_mangling(symbol.name) != MANGLING_NONE ||
                     definitions_have(definitions, symbol.name)))
                        array_push(&list, symbol);

        array_sort(&list, symbol_compare);
        if (!symbols_are_several(&list))
                array_deinit(&list);
        return list;
}
