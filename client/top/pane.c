#include "client/top/pane.h"

#include "proto/base/memory.h"

void pane_init(Pane *pane, const View *view) {
        *pane = (Pane){ .view = view, .state = memory_zeroed(1, view->state_size ?: 1) };
        pane_clear(pane);
}

void pane_deinit(Pane *pane) {
        pane_clear(pane);
        if (pane->view->deinit)
                pane->view->deinit(pane->state);
        free(pane->state);
}

void pane_clear(Pane *pane) {
        page_deinit(&pane->page);
        if (pane->view->clear)
                pane->view->clear(pane->state);
}

void pane_add(void *userdata, const Selection *selection, const Sample *sample) {
        Pane *pane = userdata;

        if (pane->view->add && (sample->event == selection->event || pane->view->adds_all_events))
                pane->view->add(pane->state, selection, sample);
}

/* For an event that is not time, the views have summed bytes or events, and know neither samples nor time. */
static void retitle_columns(Page *page, const char *unit) {
        for (size_t i = page->columns.n; i-- > 0;) {
                PageColumn *column = &page->columns.items[i];

                if (strcmp(column->title, "Samples") == 0 || strcmp(column->title, "Off%") == 0)
                        array_remove(&page->columns, i, 1);
                else if (strcmp(column->title, "CPU%") == 0) {
                        strcpy(column->title, strcmp(unit, "bytes") == 0 ? "Bytes" : "Events");
                        column->width = AMOUNT_WIDTH;
                        column->optional = 0;
                }
        }
}

static void pane_fill(Pane *pane, const Selection *selection, int width, int height, size_t wanted) {
        page_deinit(&pane->page);
        pane->page = (Page){ width, height ?: INT16_MAX, height == 0, pane->page.sort, pane->page.reversed, wanted };
        pane->view->list(pane->state, selection, &pane->page);
        if (pane->page.columns.n == 0 && pane->page.shape != PAGE_GRAPH)
                for (const PageColumn *column = pane->view->columns; column->width; column++)
                        page_add_column(&pane->page, column);
        if (selection->event && !selection->is_time)
                retitle_columns(&pane->page, event_unit(selection->rows, selection->event));
        page_finish(&pane->page);
}

static void pane_fill_more(Pane *pane, const Selection *selection, size_t wanted) {
        if (pane->page.is_cut && wanted > pane->page.wanted)
                pane_fill(pane, selection, pane->page.width, pane->page.height, wanted);
}

static void pane_place(Pane *pane, size_t position) {
        const Page *page = &pane->page;

        if (page->rows.n == 0)
                return;
        pane->cursor = MIN(position, page->rows.n - 1);
        pane->key = page->rows.items[pane->cursor].key;
        pane->reach = page->shape == PAGE_GRAPH ? (size_t) page->rows.items[pane->cursor].depth : pane->cursor;
}

void pane_list(Pane *pane, const Selection *selection, int width, int height) {
        pane_fill(pane, selection, width, height, height ? pane->reach + (size_t) height + 1 : PAGE_ALL_ROWS);
        if (!pane->follows) {
                pane_place(pane, 0);
                return;
        }

        long found = page_find(&pane->page, pane->key);
        if (found < 0) {
                pane_fill_more(pane, selection, PAGE_ALL_ROWS);
                found = page_find(&pane->page, pane->key);
        }
        pane_place(pane, found >= 0 ? (size_t) found : pane->page.shape == PAGE_GRAPH ? 0 : pane->cursor);
}

const Row *pane_row(const Pane *pane) {
        return pane->cursor < pane->page.rows.n ? &pane->page.rows.items[pane->cursor] : NULL;
}

RowTarget pane_subject(const Pane *pane, const Selection *selection) {
        const Row *row = pane_row(pane);

        return row && pane->view->subject ? pane->view->subject(pane->state, selection, row) : (RowTarget){};
}

void pane_point(Pane *pane, size_t position) {
        pane->follows = true;
        pane_place(pane, position);
}

void pane_rewind(Pane *pane) {
        pane->follows = false;
        pane->cursor = pane->reach = pane->scroll = 0;
}

/* A graph's boxes are listed depth first, so a parent or a neighbour is the nearest box of the right depth. */
static size_t graph_step(const Page *page, size_t from, Move move) {
        const Row *rows = page->rows.items;
        int depth = rows[from].depth - (move == MOVE_UP);

        if (move == MOVE_DOWN)
                return from + (from + 1 < page->rows.n && rows[from + 1].depth > depth);
        for (size_t i = from; (i += move == MOVE_RIGHT ? 1 : SIZE_MAX) < page->rows.n;)
                if (rows[i].depth == depth)
                        return i;
        return from;
}

void pane_move(Pane *pane, const Selection *selection, Move move) {
        bool back = move == MOVE_UP || move == MOVE_PAGE_UP;
        size_t distance = move < MOVE_PAGE_UP ? 1 : move == MOVE_END ? INT32_MAX : MAX(pane->n_shown, (size_t) 1);
        size_t position = pane->cursor;

        if (move == MOVE_HOME) {
                pane_rewind(pane);
                return;
        }
        if (move == MOVE_END)
                pane_fill_more(pane, selection, PAGE_ALL_ROWS);
        if (!pane_row(pane))
                return;

        if (pane->page.shape != PAGE_GRAPH)
                position = back ? position - MIN(distance, position) : position + distance;
        else
                for (size_t i = 0; i < MIN(distance, pane->page.rows.n); i++)
                        position = graph_step(&pane->page, position,
                                              move < MOVE_PAGE_UP ? move
                                              : back              ? MOVE_UP
                                                                  : MOVE_DOWN);
        pane_point(pane, position);
}

bool pane_matches(const Pane *pane, const Selection *selection, const Row *row, const Pattern *pattern) {
        return pane->view->matches ? pane->view->matches(pane->state, selection, row, pattern)
                                   : pattern_matches(pattern, row->name);
}

static long pane_find(const Pane *pane, const Selection *selection, const Pattern *pattern, size_t from) {
        for (size_t i = from; i < pane->page.rows.n; i++)
                if (pane_matches(pane, selection, &pane->page.rows.items[i], pattern))
                        return (long) i;
        return -1;
}

bool pane_search(Pane *pane, const Selection *selection, const Pattern *pattern, size_t skip) {
        long found = pane_find(pane, selection, pattern, pane->cursor + skip);

        if (found < 0) {
                pane_fill_more(pane, selection, PAGE_ALL_ROWS);
                pane_place(pane, (size_t) MAX(page_find(&pane->page, pane->key), 0));
                found = pane_find(pane, selection, pattern, pane->cursor + skip);
        }
        if (found < 0)
                found = pane_find(pane, selection, pattern, 0);
        if (found >= 0)
                pane_point(pane, (size_t) found);
        return found >= 0;
}
