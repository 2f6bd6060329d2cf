#include "client/top/catalog.h"

void catalog_init(Catalog *catalog, const Dictionary *dictionary) {
        *catalog = (Catalog){ .dictionary = dictionary, .rows = profile_new(DETAIL_CPU) };
        catalog_index(catalog);
}

void catalog_deinit(Catalog *catalog) {
        profile_free(TAKE_PTR(catalog->rows));
        array_deinit(&catalog->symbols);
        array_deinit(&catalog->categories);
}

void catalog_index(Catalog *catalog) {
        const Profile *rows = catalog->rows;

        for (FrameId id = (FrameId) catalog->symbols.n; id < profile_end(rows, ROW_FRAME); id++)
                array_push(&catalog->symbols, profile_frame(rows, id)->symbol);
        for (SymbolId id = (SymbolId) catalog->categories.n; id < profile_end(rows, ROW_SYMBOL); id++) {
                bool in_kernel = profile_module(rows, profile_symbol(rows, id)->module)->kind == MODULE_KERNEL;

                array_push(&catalog->categories,
                           in_kernel ? dictionary_category(catalog->dictionary, catalog_name(catalog, id))
                                     : CATEGORY_USER);
        }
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
