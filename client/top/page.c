#include "client/top/page.h"

#include <strings.h>

#include "proto/base/macro.h"

void page_deinit(Page *page) {
        lines_deinit(&page->panel);
        line_deinit(&page->note);
        array_deinit(&page->columns);
        array_deinit(&page->rows);
        array_deinit(&page->totals);
}

PageColumn *page_add_column(Page *page, const PageColumn *column) {
        array_push(&page->columns, *column);
        return &page->columns.items[page->columns.n - 1];
}

static int compare_rows(const void *left, const void *right, void *userdata) {
        const Row *a = left, *b = right;
        const Page *page = userdata;
        int order = a->sort_text && b->sort_text ? strcasecmp(a->sort_text, b->sort_text) : 0;

        order = order ?: COMPARE(b->sort_value, a->sort_value);
        return (page->reversed ? -order : order) ?: COMPARE(b->samples, a->samples) ?: COMPARE(a->key, b->key);
}

void page_finish(Page *page) {
        if (page->shape != PAGE_SORTED)
                return;
        if (page->rows.n > 1)
                qsort_r(page->rows.items, page->rows.n, sizeof(Row), compare_rows, page);
        page->is_cut |= page->rows.n > page->wanted;
        page->rows.n = MIN(page->rows.n, page->wanted);
}

void page_add_row(Page *page, const Row *row) {
        page->n_added++;
        page->samples_added += row->samples;
        /* Once the page was cut, a row must sort before the last one that was kept. */
        if (page->shape == PAGE_SORTED && page->is_cut &&
            compare_rows(row, &page->rows.items[page->wanted - 1], page) > 0)
                return;
        array_push(&page->rows, *row);
        if (page->rows.n / 2 >= page->wanted)
                page_finish(page);
}

long page_find(const Page *page, uint64_t key) {
        ARRAY_FOREACH(row, &page->rows)
                if (row->key == key)
                        return row - page->rows.items;
        return -1;
}
