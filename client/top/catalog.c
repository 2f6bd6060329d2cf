#include "client/top/catalog.h"

#include "proto/model/profile-copy.h"

static void catalog_index(Catalog *catalog) {
        const Profile *rows = catalog->rows;

        frame_symbols_update(&catalog->symbols, rows);
        for (SymbolId id = (SymbolId) catalog->categories.n; id < profile_end(rows, ROW_SYMBOL); id++) {
                bool in_kernel = profile_module(rows, profile_symbol(rows, id)->module)->kind == MODULE_KERNEL;

                array_push(&catalog->categories,
                           in_kernel ? dictionary_category(catalog->dictionary, catalog_name(catalog, id))
                                     : CATEGORY_USER);
        }
}

void catalog_init(Catalog *catalog, const Dictionary *dictionary) {
        *catalog = (Catalog){ .dictionary = dictionary, .rows = profile_new(DETAIL_CPU) };
        catalog_index(catalog);
}

void catalog_deinit(Catalog *catalog) {
        profile_free(TAKE_PTR(catalog->rows));
        array_deinit(&catalog->symbols);
        array_deinit(&catalog->categories);
}

int catalog_decode(Catalog *catalog, const msgpack_object *value, Instalment *ret, Error *error) {
        int r = profile_decode_onto(value, catalog->rows, ret, error);

        catalog_index(catalog);
        return r;
}

Instalment catalog_copy(Catalog *catalog, const Profile *profile) {
        _cleanup_(profile_copy_deinit) ProfileCopy copy;
        Instalment instalment = { profile_new(DETAIL_CPU) };
        Profile *entries = instalment.entries;

        profile_copy_init(&copy, catalog->rows, profile);
        entries->host = profile_copy_row(&copy, ROW_STRING, profile->host);
        entries->start_ns = profile->start_ns;
        entries->end_ns = profile->end_ns;
        for (EventId id = 1; id < profile_end(profile, ROW_EVENT); id++)
                array_push(&instalment.events, profile_copy_row(&copy, ROW_EVENT, id));
        for (uint32_t id = 1; id < profile_end(profile, ROW_WARNING); id++)
                array_push(&instalment.warnings, profile_copy_row(&copy, ROW_WARNING, id));

        ARRAY_FOREACH(sample, &profile->samples)
                array_push(&entries->samples, profile_copy_sample(&copy, sample));
        array_append(&entries->spans, profile->spans.items, profile->spans.n);
        array_append(&entries->cpus, profile->cpus.items, profile->cpus.n);
        ARRAY_FOREACH(total, &entries->cpus)
                total->event = profile_copy_row(&copy, ROW_EVENT, total->event);
        catalog_index(catalog);
        return instalment;
}

size_t catalog_size_bytes(const Catalog *catalog) {
        size_t size = 0;

        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                size += catalog->rows->rows[kind].size_bytes;
        return size;
}

Category catalog_frame_category(const Catalog *catalog, Stack stack, size_t index) {
        Category category = CATEGORY_OTHER;

        for (; index < stack.n && category == CATEGORY_OTHER; index++)
                category = catalog_category(catalog, catalog_symbol(catalog, stack.frames[index]));
        return category;
}
