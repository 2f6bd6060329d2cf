/* Every name, stack and thread that the viewer has received, under ids that outlive the update that brought them. Sums
 * can then be kept from one heartbeat to the next, and the cursor can stay on its item. */
#pragma once

#include "client/analysis/cost.h"
#include "client/analysis/fold.h"
#include "client/dictionary/dictionary.h"
#include "proto/wire/profile-codec.h"

typedef struct RowStore {
        const Dictionary *dictionary;
        Profile *rows;  /* it has no samples */
        bool has_hosts; /* every process names its host */

        FrameSymbols symbols;
        Folder folder;             /* it has been asked for every user stack */
        ARRAY(uint8_t) categories; /* by SymbolId */
} RowStore;

void row_store_init(RowStore *store, const Dictionary *dictionary);
void row_store_deinit(RowStore *store);
/* Each adds a profile's rows to the store, and returns its samples and spans with the store's ids. */
int row_store_decode(RowStore *store, const msgpack_object *value, ProfileUpdate *ret, Error *error);
ProfileUpdate row_store_copy(RowStore *store, const Profile *profile);
size_t row_store_size_bytes(const RowStore *store);

/* The category of frame `index`: its own, or else that of the nearest caller that has one. */
Category row_store_frame_category(const RowStore *store, Stack stack, size_t index);

static inline SymbolId row_store_symbol(const RowStore *store, FrameId frame) {
        return store->symbols.items[frame];
}

static inline Category row_store_category(const RowStore *store, SymbolId symbol) {
        return store->categories.items[symbol];
}

static inline bool row_store_in_kernel(const RowStore *store, SymbolId symbol) {
        return row_store_category(store, symbol) != CATEGORY_USER;
}

/* Symbol 0 stands for a sample that has no stack at all. */
static inline const char *row_store_name(const RowStore *store, SymbolId symbol) {
        return symbol ? profile_string(store->rows, symbol_qualified(profile_symbol(store->rows, symbol)))
                      : "[no stack]";
}

static inline const char *row_store_module_name(const RowStore *store, SymbolId symbol) {
        const Profile *rows = store->rows;

        return profile_string(rows, profile_module(rows, profile_symbol(rows, symbol)->module)->name);
}

static inline SymbolId row_store_leaf(const RowStore *store, const Sample *sample) {
        return row_store_symbol(store, profile_leaf(store->rows, sample));
}
