#include "client/top/pattern.h"

void pattern_deinit(Pattern *pattern) {
        array_deinit(&pattern->verdicts);
}

void pattern_set(Pattern *pattern, const char *text) {
        snprintf(pattern->text, sizeof(pattern->text), "%s", text);
        pattern->verdicts.n = 0;
}

void pattern_prepare(Pattern *pattern, const Catalog *catalog) {
        if (pattern_is_empty(pattern))
                return;
        for (SymbolId id = (SymbolId) pattern->verdicts.n; id < catalog->categories.n; id++)
                array_push(&pattern->verdicts, pattern_matches(pattern, catalog_name(catalog, id)));
}

bool pattern_matches(const Pattern *pattern, const char *text) {
        return pattern_is_empty(pattern) || (text && strcasestr(text, pattern->text));
}

bool pattern_matches_stack(const Pattern *pattern, const Catalog *catalog, StackId id) {
        if (pattern_is_empty(pattern))
                return true;

        Stack stack = profile_stack(catalog->rows, id);
        for (size_t i = 0; i < stack.n; i++)
                if (pattern->verdicts.items[catalog_symbol(catalog, stack.frames[i])])
                        return true;
        return false;
}
