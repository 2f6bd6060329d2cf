/* What a view makes of a selection: columns, ordered rows, and lines around them. A row is only a few numbers. Its text
 * is asked for when it is drawn, so rows that are off the screen cost next to nothing. */
#pragma once

#include "client/top/line.h"

#define PAGE_ALL_ROWS SIZE_MAX
#define AMOUNT_WIDTH 10 /* "1023.9 MiB" */

typedef struct PageColumn {
        int id;
        char title[32];
        int width;     /* at least */
        int grow;      /* its share of the room that is left over */
        int max_width; /* to which it grows; 0 for no limit */
        int optional;  /* in a narrow terminal the column with the highest number goes first; 0 stays */
        bool numeric;  /* aligned to the right */
        bool sortable;
        bool is_picture; /* such as a bar: it fills whatever width it gets */
} PageColumn;

typedef struct Row {
        uint64_t key;     /* the same for the same item at every heartbeat */
        const char *name; /* what a search finds */
        uint64_t samples; /* to tell how much the rows that are left out hold */

        /* Rows are ordered by `sort_text` if there is one, then from the highest `sort_value` down. */
        const char *sort_text;
        double sort_value;

        uint32_t item; /* for the view's own use */
        int depth;     /* in a tree or a graph */
        int x, width;  /* in a graph */
} Row;

typedef enum PageShape {
        PAGE_SORTED,
        PAGE_AS_ADDED,
        PAGE_GRAPH, /* each row is a box, which lies below the box of its parent */
} PageShape;

typedef struct Page {
        /* Given to the view. */
        int width, height; /* for the whole page */
        bool is_text;      /* it is printed, so it has no bottom and no cursor */
        int sort;          /* a column's id */
        bool reversed;
        size_t wanted; /* rows, or levels of a graph, beyond which nothing can be seen */

        /* Filled by the view. */
        PageShape shape;
        Lines panel; /* above the table */
        ARRAY(PageColumn) columns;
        ARRAY(Row) rows;
        ARRAY(Row) totals; /* always shown, below the rows */
        int row_lines;     /* over how many lines a cell may wrap; 0 is 1 */
        int detail_lines;  /* for the view's details of the row under the cursor */
        const char *noun;  /* what the rows are, in the plural */
        const char *empty; /* what to say if there are none; NULL for the usual */
        Line note;         /* for the last line */

        /* Rows that were added, kept or not. */
        size_t n_added;
        uint64_t samples_added;
        bool is_cut; /* a higher `wanted` would give more */
} Page;

void page_deinit(Page *page);
/* Returns the page's copy, which holds until the next column is added. */
PageColumn *page_add_column(Page *page, const PageColumn *column);
/* A sorted page keeps only the best `wanted` rows, so most of a long list is never sorted. */
void page_add_row(Page *page, const Row *row);
/* A short cut for a long list that is ordered by samples: if the row could not be kept, it is counted, and need not be
 * made.  */
static inline bool page_skips_row(Page *page, uint64_t key, uint64_t samples) {
        const Row *last = page->is_cut && !page->reversed ? &page->rows.items[page->wanted - 1] : NULL;

        if (!last || samples > last->samples || (samples == last->samples && key < last->key))
                return false;
        page->n_added++;
        page->samples_added += samples;
        return true;
}

void page_finish(Page *page);
/* The position of the row with this key, or -1. */
long page_find(const Page *page, uint64_t key);
