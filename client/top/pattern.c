#include "client/top/pattern.h"

void pattern_deinit(Pattern *pattern) {
        array_deinit(&pattern->symbol_matches);
}

void pattern_set(Pattern *pattern, const char *text) {
        snprintf(pattern->text, sizeof(pattern->text), "%s", text);
        pattern->symbol_matches.n = 0;
}

void pattern_prepare(Pattern *pattern, const RowStore *store) {
        if (pattern_is_empty(pattern))
                return;
        for (SymbolId id = (SymbolId) pattern->symbol_matches.n; id < store->categories.n; id++)
                array_push(&pattern->symbol_matches, pattern_matches(pattern, row_store_name(store, id)));
}

bool pattern_matches(const Pattern *pattern, const char *text) {
        return pattern_is_empty(pattern) || (text && strcasestr(text, pattern->text));
}

bool pattern_matches_stack(const Pattern *pattern, const RowStore *store, StackId id) {
        if (pattern_is_empty(pattern))
                return true;

        Stack stack = profile_stack(store->rows, id);
        for (size_t i = 0; i < stack.n; i++)
                if (pattern->symbol_matches.items[row_store_symbol(store, stack.frames[i])])
                        return true;
        return false;
}
