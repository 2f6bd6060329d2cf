#include "client/top/listing.h"

#include <limits.h>

/* In text a column is as wide as its widest cell, up to this. A longer cell pushes the rest of its line along. */
#define TEXT_COLUMN_MAX_WIDTH 48
#define DETAIL_MIN_HEIGHT 12
#define ONE_LINE_DETAIL_WIDTH 170

typedef struct Listing {
        Pane *pane;
        Page *page;
        const Selection *selection;
        const Pattern *search;
        Canvas *canvas;
} Listing;

static void listing_cell(const Listing *listing, const Row *row, const PageColumn *column, Line *line) {
        listing->pane->view->cell(listing->pane->state, listing->selection, row, column, line);
}

static int columns_width(const Page *page) {
        int width = -1;

        ARRAY_FOREACH(column, &page->columns)
                width += column->width + 1;
        return width;
}

static void columns_fit(Page *page) {
        while (columns_width(page) > page->width) {
                PageColumn *least = page->columns.items;

                ARRAY_FOREACH(column, &page->columns)
                        least = column->optional >= least->optional ? column : least;
                if (!least->optional)
                        break;
                array_remove(&page->columns, (size_t) (least - page->columns.items), 1);
        }

        int spare = page->width - columns_width(page), shares = 0;
        ARRAY_FOREACH(column, &page->columns)
                shares += column->grow;
        ARRAY_FOREACH(column, &page->columns) {
                bool is_last = column == array_last(&page->columns);
                int more = is_last ? spare : shares > 0 ? spare * column->grow / shares : 0;

                if (column->max_width && !is_last)
                        more = MIN(more, column->max_width - column->width);
                column->width = MAX(column->width + more, 1);
                shares -= column->grow;
                spare -= more;
        }
}

static void columns_measure(const Listing *listing) {
        ARRAY_FOREACH(column, &listing->page->columns) {
                PageColumn unlimited = *column;

                if (column->is_picture || column == array_last(&listing->page->columns))
                        continue;
                unlimited.width = INT_MAX;
                ARRAY_FOREACH(row, &listing->page->rows) {
                        _cleanup_(line_deinit) Line cell = {};

                        listing_cell(listing, row, &unlimited, &cell);
                        column->width = MAX(column->width, MIN(cell.width, TEXT_COLUMN_MAX_WIDTH));
                }
        }
}

static void line_place(Line *line, int x, const PageColumn *column, const Line *cell) {
        if (line->width > 0)
                line_pad(line, line->width + 1);
        line_pad(line, column->numeric ? x + column->width - cell->width : x);
        line_append(line, cell);
}

static void draw_titles(const Listing *listing) {
        const Page *page = listing->page;
        Line *line = lines_add(&listing->canvas->lines);
        int x = 0;

        ARRAY_FOREACH(column, &page->columns) {
                _cleanup_(line_deinit) Line title = {};
                bool sorted = column->sortable && column->id == page->sort && !page->is_text;
                const char *mark = !sorted ? "" : page->reversed ? "▴" : "▾";

                line_format(&title, ROLE_HEADING, "%s%s%s", column->numeric ? mark : "", column->title,
                            column->numeric ? "" : mark);
                line_cut(&title, page->is_text ? INT_MAX : column->width + column->numeric);
                line_place(line, x, column, &title);
                if (column->sortable)
                        canvas_mark(listing->canvas, CLICK_COLUMN, (uint64_t) column->id, x, column->width);
                x += column->width + 1;
        }
        line_pad(line, page->width);
        line_restyle(line, ROLE_HEADING);
}

static void row_render(const Listing *listing, const Row *row, Lines *lines) {
        const Page *page = listing->page;
        int x = 0;

        lines_add(lines);
        ARRAY_FOREACH(column, &page->columns) {
                _cleanup_(line_deinit) Line cell = {};
                _cleanup_(lines_deinit) Lines parts = {};
                PageColumn given = *column;

                if (page->is_text && !column->is_picture)
                        given.width = INT_MAX;
                listing_cell(listing, row, &given, &cell);
                lines_wrap(&parts, &cell, given.width,
                           page->is_text     ? INT_MAX
                           : column->numeric ? 1
                                             : MAX(page->row_lines, 1));
                for (size_t i = 0; i < parts.n; i++)
                        line_place(i < lines->n ? &lines->items[i] : lines_add(lines), x, column, &parts.items[i]);
                x += column->width + 1;
        }
}

static bool listing_marks(const Listing *listing, const Row *row) {
        return !pattern_is_empty(listing->search) &&
               pane_matches(listing->pane, listing->selection, row, listing->search);
}

/* Draws up to `room` lines. `position` is -1 for a row that the cursor cannot reach. */
static int draw_row(const Listing *listing, const Row *row, long position, int room) {
        _cleanup_(lines_deinit) Lines lines = {};
        int n;

        row_render(listing, row, &lines);
        for (n = 0; n < MIN((int) lines.n, room); n++) {
                Line *line = lines_add(&listing->canvas->lines);

                *line = EXCHANGE(lines.items[n], (Line){});
                if (position < 0)
                        continue;
                if (n == 0 && (size_t) position == listing->pane->cursor) {
                        line_pad(line, listing->page->width);
                        line_restyle(line, ROLE_CURSOR);
                } else if (n == 0 && listing_marks(listing, row))
                        line_restyle(line, ROLE_MATCH);
                canvas_mark(listing->canvas, CLICK_ROW, (uint64_t) position, 0, listing->page->width);
        }
        return n;
}

/* The first row from which the one at `last` still fits. */
static size_t first_that_fits(const Listing *listing, size_t last, int room) {
        for (size_t first = last + 1; first > 0; first--) {
                _cleanup_(lines_deinit) Lines lines = {};

                if (listing->page->row_lines > 1)
                        row_render(listing, &listing->page->rows.items[first - 1], &lines);
                room -= (int) lines.n ?: 1;
                if (room < 0)
                        return MIN(first, last);
        }
        return 0;
}

static void draw_table(const Listing *listing, int room) {
        Pane *pane = listing->pane;
        const Page *page = listing->page;
        size_t at;

        if (pane->scroll > 0 && !page->is_cut)
                pane->scroll = MIN(pane->scroll, first_that_fits(listing, page->rows.n - 1, room));
        pane->scroll = CLAMP(pane->scroll, first_that_fits(listing, pane->cursor, room), pane->cursor);
        for (at = pane->scroll; at < page->rows.n && room > 0; at++)
                room -= draw_row(listing, &page->rows.items[at], (long) at, room);
        pane->n_shown = at - pane->scroll;
}

static void draw_graph(const Listing *listing, int room) {
        Pane *pane = listing->pane;

        pane->n_shown = (size_t) room;
        /* A few levels below the cursor stay in sight, to show where it can go. */
        pane->scroll = CLAMP(pane->scroll, (size_t) MAX((int) pane->reach + 1 + room / 3 - room, 0), pane->reach);
        for (int depth = (int) pane->scroll; depth < (int) pane->scroll + room; depth++) {
                Line *line = lines_add(&listing->canvas->lines);

                ARRAY_FOREACH(row, &listing->page->rows) {
                        _cleanup_(line_deinit) Line box = {};

                        if (row->depth != depth)
                                continue;
                        listing_cell(listing, row, &(PageColumn){ .width = row->width }, &box);
                        if (row == pane_row(pane) || listing_marks(listing, row))
                                line_restyle(&box, row == pane_row(pane) ? ROLE_PICKED : ROLE_MATCH | STYLE_FILLED);
                        line_pad(line, row->x);
                        line_append(line, &box);
                        canvas_mark(listing->canvas, CLICK_ROW, (uint64_t) (row - listing->page->rows.items), row->x,
                                    row->width);
                }
        }
}

static void draw_empty(const Listing *listing, const char *words, int room) {
        _cleanup_(line_deinit) Line line = {};

        line_add(&line, ROLE_PLAIN, listing->page->empty ?: words);
        lines_wrap(&listing->canvas->lines, &line, listing->page->width, room);
}

static void draw_detail(const Listing *listing, int n_lines) {
        _cleanup_(line_deinit) Line line = {};
        const Pane *pane = listing->pane;

        if (pane_row(pane))
                pane->view->detail(pane->state, listing->selection, pane_row(pane), &line);
        lines_wrap(&listing->canvas->lines, &line, listing->page->width, n_lines);
}

static void lines_fill(Lines *lines, int n) {
        while ((int) lines->n < n)
                lines_add(lines);
}

static void draw_text(const Listing *listing, const char *if_empty) {
        const Page *page = listing->page;

        columns_measure(listing);
        draw_titles(listing);
        if (page->rows.n == 0)
                draw_empty(listing, if_empty, INT_MAX);
        ARRAY_FOREACH(row, &page->rows)
                draw_row(listing, row, -1, INT_MAX);
        ARRAY_FOREACH(row, &page->totals)
                draw_row(listing, row, -1, INT_MAX);
        listing->pane->n_shown = page->rows.n;
}

void listing_draw(Pane *pane, const Selection *selection, const Pattern *search, const char *if_empty, Canvas *canvas) {
        Listing listing = { pane, &pane->page, selection, search, canvas };
        Page *page = &pane->page;
        Lines *lines = &canvas->lines;
        int end = (int) lines->n + page->height;
        int n_detail = pane->view->detail && page->height >= DETAIL_MIN_HEIGHT
                               ? MIN(page->detail_lines, page->width >= ONE_LINE_DETAIL_WIDTH ? 1 : INT_MAX)
                               : 0;
        int rows_end = end - (n_detail ? n_detail + 1 : 0) - (int) page->totals.n;

        ARRAY_FOREACH(line, &page->panel)
                if ((int) lines->n + 2 < rows_end)
                        line_append(lines_add(lines), line);
        if (page->is_text) {
                draw_text(&listing, if_empty);
                return;
        }

        if (page->columns.n > 0) {
                columns_fit(page);
                draw_titles(&listing);
        }
        pane->n_shown = 0;
        if (page->rows.n == 0)
                draw_empty(&listing, if_empty, rows_end - (int) lines->n);
        else if (rows_end > (int) lines->n)
                (page->shape == PAGE_GRAPH ? draw_graph : draw_table)(&listing, rows_end - (int) lines->n);
        ARRAY_FOREACH(row, &page->totals)
                draw_row(&listing, row, -1, (int) lines->n < end);
        if (n_detail) {
                lines_fill(lines, end - n_detail - 1);
                line_repeat(lines_add(lines), ROLE_FAINT, "─", page->width);
                draw_detail(&listing, n_detail);
        }
        lines_fill(lines, end);
}

void listing_summarize(const Pane *pane, const Selection *selection, Line *line) {
        const Page *page = &pane->page;
        uint64_t left_out = page->samples_added;

        for (size_t i = pane->scroll; i < MIN(pane->scroll + pane->n_shown, page->rows.n); i++)
                left_out -= page->rows.items[i].samples;
        if (page->noun && page->n_added > pane->n_shown) {
                size_t n = page->n_added - pane->n_shown;

                line_format(line, ROLE_PLAIN, "%zu more %s", n, n > 1 ? page->noun : "row");
                if (left_out)
                        line_format(line, ROLE_PLAIN, " (%.1f%%)", selection_share(selection, left_out));
        } else if (page->noun && page->n_added > 0)
                line_format(line, ROLE_PLAIN, "%s: %zu, none left out", page->noun, page->n_added);
        if (line->width > 0 && page->note.width > 0)
                line_add(line, ROLE_PLAIN, "; ");
        line_append(line, &page->note);
}
