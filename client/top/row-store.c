#include "client/top/row-store.h"

#include "proto/model/profile-copy.h"

static void row_store_index(RowStore *store) {
        const Profile *rows = store->rows;

        frame_symbols_update(&store->symbols, rows);
        for (SymbolId id = (SymbolId) store->categories.n; id < profile_end(rows, ROW_SYMBOL); id++) {
                bool in_kernel = profile_module(rows, profile_symbol(rows, id)->module)->kind == MODULE_KERNEL;

                array_push(&store->categories,
                           in_kernel ? dictionary_category(store->dictionary, row_store_name(store, id))
                                     : CATEGORY_USER);
        }
}

static void row_store_fold(RowStore *store, const ProfileUpdate *update) {
        ARRAY_FOREACH(sample, &update->samples)
                folder_add_sample(&store->folder, sample);
}

void row_store_init(RowStore *store, const Dictionary *dictionary) {
        *store = (RowStore){ .dictionary = dictionary, .rows = profile_new(DETAIL_CPU) };
        store->folder.profile = store->rows;
        row_store_index(store);
}

void row_store_deinit(RowStore *store) {
        profile_free(TAKE_PTR(store->rows));
        folder_deinit(&store->folder);
        array_deinit(&store->symbols);
        array_deinit(&store->categories);
}

int row_store_decode(RowStore *store, const msgpack_object *value, ProfileUpdate *ret, Error *error) {
        int r = profile_decode_onto(value, store->rows, ret, error);

        if (r >= 0)
                row_store_fold(store, ret);
        row_store_index(store);
        return r;
}

ProfileUpdate row_store_copy(RowStore *store, const Profile *profile) {
        _cleanup_(profile_copy_deinit) ProfileCopy copy;
        ProfileUpdate update = { .start_ns = profile->start_ns, .end_ns = profile->end_ns };

        profile_copy_init(&copy, store->rows, profile);
        update.host = profile_copy_row(&copy, ROW_STRING, profile->host);
        copy.host = store->has_hosts ? update.host : 0;
        for (EventId id = 1; id < profile_end(profile, ROW_EVENT); id++)
                array_push(&update.events, profile_copy_row(&copy, ROW_EVENT, id));
        for (uint32_t id = 1; id < profile_end(profile, ROW_WARNING); id++)
                array_push(&update.warnings, profile_copy_row(&copy, ROW_WARNING, id));

        ARRAY_FOREACH(sample, &profile->samples)
                array_push(&update.samples, profile_copy_sample(&copy, sample));
        ARRAY_FOREACH(total, &profile->process_totals)
                array_push(&update.process_totals, profile_copy_process_total(&copy, *total));
        array_append(&update.spans, profile->spans.items, profile->spans.n);
        array_append(&update.cpus, profile->cpus.items, profile->cpus.n);
        ARRAY_FOREACH(total, &update.cpus)
                total->event = profile_copy_row(&copy, ROW_EVENT, total->event);
        row_store_fold(store, &update);
        row_store_index(store);
        return update;
}

size_t row_store_size_bytes(const RowStore *store) {
        size_t size = 0;

        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                size += store->rows->rows[kind].size_bytes;
        return size;
}

Category row_store_frame_category(const RowStore *store, Stack stack, size_t index) {
        Category category = CATEGORY_OTHER;

        for (; index < stack.n && category == CATEGORY_OTHER; index++)
                category = row_store_category(store, row_store_symbol(store, stack.frames[index]));
        return category;
}
