/* What the user typed to search or filter: any part of a name, in any case. All zeroes is the empty pattern. */
#pragma once

#include "client/top/row-store.h"

#define PATTERN_MAX_BYTES 128

typedef struct Pattern {
        char text[PATTERN_MAX_BYTES];
        Bytes symbol_matches; /* by SymbolId, as far as pattern_prepare() has come */
} Pattern;

void pattern_deinit(Pattern *pattern);
void pattern_set(Pattern *pattern, const char *text);
/* Matches the store's new symbols, for pattern_matches_stack(). */
void pattern_prepare(Pattern *pattern, const RowStore *store);

/* The empty pattern matches everything. */
bool pattern_matches(const Pattern *pattern, const char *text);
bool pattern_matches_stack(const Pattern *pattern, const RowStore *store, StackId id);

static inline bool pattern_is_empty(const Pattern *pattern) {
        return !pattern->text[0];
}
