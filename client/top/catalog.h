/* Every name, stack and thread that the viewer has met, under ids that outlive the update that brought them. Sums can
 * then be kept from one heartbeat to the next, and the cursor can stay on its item. */
#pragma once

#include "client/analysis/cost.h"
#include "client/dictionary/dictionary.h"
#include "proto/wire/profile-codec.h"

typedef struct Catalog {
        const Dictionary *dictionary;
        Profile *rows; /* it has no samples */

        FrameSymbols symbols;
        ARRAY(uint8_t) categories; /* by SymbolId */
} Catalog;

void catalog_init(Catalog *catalog, const Dictionary *dictionary);
void catalog_deinit(Catalog *catalog);
/* Each takes in a profile's rows, and gives the rest of it with the catalog's ids. */
int catalog_decode(Catalog *catalog, const msgpack_object *value, Instalment *ret, Error *error);
Instalment catalog_copy(Catalog *catalog, const Profile *profile);
size_t catalog_size_bytes(const Catalog *catalog);

/* The category of frame `index`: its own, or else that of the nearest caller that has one. */
Category catalog_frame_category(const Catalog *catalog, Stack stack, size_t index);

static inline SymbolId catalog_symbol(const Catalog *catalog, FrameId frame) {
        return catalog->symbols.items[frame];
}

static inline Category catalog_category(const Catalog *catalog, SymbolId symbol) {
        return catalog->categories.items[symbol];
}

static inline bool catalog_in_kernel(const Catalog *catalog, SymbolId symbol) {
        return catalog_category(catalog, symbol) != CATEGORY_USER;
}

/* Symbol 0 stands for a sample that has no stack at all. */
static inline const char *catalog_name(const Catalog *catalog, SymbolId symbol) {
        return symbol ? profile_string(catalog->rows, profile_symbol(catalog->rows, symbol)->name) : "[no stack]";
}

static inline const char *catalog_module_name(const Catalog *catalog, SymbolId symbol) {
        const Profile *rows = catalog->rows;

        return profile_string(rows, profile_module(rows, profile_symbol(rows, symbol)->module)->name);
}

static inline SymbolId catalog_leaf(const Catalog *catalog, const Sample *sample) {
        return catalog_symbol(catalog, profile_leaf(catalog->rows, sample));
}
