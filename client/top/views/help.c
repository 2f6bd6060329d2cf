/* The tables of keys and of views, as a page. */
#include "client/top/keys.h"

enum {
        KEYS,
        WORDS,
};

static const PageColumn columns[] = {
        { KEYS, "Keys", 10 },
        { WORDS, "What they do", 20, .grow = 1 },
        {},
};

static const struct {
        const char *term, *meaning;
} terms[] = {
        { "CPU%", "100 is one whole core, as in htop" },
        { "Share", "Of the selection's busy samples, as in perf; so are Self% and Total%" },
        { "(+12)", "In the header: how many the last interval added" },
        { "incomplete", "Samples whose stack does not reach its root" },
        { "run, D", "Threads that run or wait for a CPU, and threads in uninterruptible sleep; the load counts both" },
        { "PSI", "The share of time in which some thread was stalled for a CPU, for memory or for I/O" },
        { "throttled", "Time for which cgroups were stopped by their CPU limits" },
};

/* A row's `depth` tells its table, and its `item` the place in it. */
enum {
        TABLE_KEYS,
        TABLE_VIEWS,
        TABLE_TERMS,
};

static void add_row(Page *page, int table, size_t item, const char *name) {
        page_add_row(page, &(Row){ .key = page->rows.n, .name = name, .item = (uint32_t) item, .depth = table });
}

static void help_list(void *state, const Selection *selection, Page *page) {
        page->shape = PAGE_AS_ADDED;
        page->row_lines = 4;
        page->noun = "entries";
        for (size_t i = 0; keys[i].run; i++)
                if (keys[i].label && !keys[i].view)
                        add_row(page, TABLE_KEYS, i, keys[i].help);
        for (size_t view = 0; view < n_views; view++) {
                if (views[view]->summary)
                        add_row(page, TABLE_VIEWS, view, views[view]->summary);
                for (size_t i = 0; keys[i].run; i++)
                        if (keys[i].label && keys[i].view == views[view])
                                add_row(page, TABLE_KEYS, i, keys[i].help);
        }
        for (size_t i = 0; i < ELEMENTSOF(terms); i++)
                add_row(page, TABLE_TERMS, i, terms[i].meaning);
}

static void help_cell(void *state, const Selection *selection, const Row *row, const PageColumn *column, Line *line) {
        if (column->id == WORDS)
                line_add(line, row->depth == TABLE_VIEWS ? ROLE_STRONG : ROLE_PLAIN, row->name);
        else if (row->depth == TABLE_KEYS)
                line_format(line, ROLE_LABEL, "%s%s", keys[row->item].view ? "  " : "", keys[row->item].label);
        else
                line_add(line, ROLE_STRONG,
                         row->depth == TABLE_VIEWS ? views[row->item]->title : terms[row->item].term);
}

const View help_view = {
        .title = "Help",
        .columns = columns,
        .list = help_list,
        .cell = help_cell,
};
