/* What the kernel is doing, in the dictionary's words. */
#include "client/top/view.h"

#define ROWS_WANTED 20
#define DETAIL_LINES 2
#define BAR_MIN_HEIGHT 22
/* On a narrower page the description goes below the name. */
#define SIDE_BY_SIDE_MIN_WIDTH 73
#define NARROW_WRAP_MIN_ROOM 6

enum {
        CPU,
        SHARE,
        CATEGORY,
        NAME,
        DESCRIPTION,
};

static const PageColumn columns[] = {
        { CPU, "CPU%", 5, .numeric = true, .sortable = true },
        { SHARE, "Share", 5, .optional = 3, .numeric = true },
        { CATEGORY, "Category", 10, .optional = 2, .sortable = true },
        { NAME, "Function", 22, .grow = 1, .max_width = 34, .sortable = true },
        { DESCRIPTION, "What it does", 44, .grow = 5 },
        {},
};

typedef struct Function {
        uint64_t samples;
        Category category;
        SymbolId described; /* itself, or the nearest caller that the dictionary knows; 0 if there is none */
        bool known;         /* whether those two are set */
} Function;

typedef struct Kernel {
        Table functions; /* SymbolId → Function */
        bool is_narrow;
} Kernel;

static void kernel_clear(void *state) {
        Kernel *kernel = state;

        table_deinit(&kernel->functions);
        kernel->functions = TABLE_INIT(SymbolId, Function);
}

static const char *describe(const Selection *selection, SymbolId symbol) {
        return dictionary_describe(selection->store->dictionary, row_store_name(selection->store, symbol));
}

static void kernel_add(void *state, const Selection *selection, const Sample *sample) {
        const RowStore *store = selection->store;

        if (!sample->kernel_stack)
                return;

        Function *function = table_put(&((Kernel *) state)->functions, &(SymbolId){ row_store_leaf(store, sample) });
        function->samples += sample->count;
        if (EXCHANGE(function->known, true))
                return;

        Stack stack = profile_stack(store->rows, sample->kernel_stack);
        function->category = row_store_frame_category(store, stack, 0);
        for (size_t i = 0; i < stack.n && !function->described; i++)
                if (describe(selection, row_store_symbol(store, stack.frames[i])))
                        function->described = row_store_symbol(store, stack.frames[i]);
}

static const Function *row_function(void *state, const Row *row) {
        return table_get(&((Kernel *) state)->functions, &(SymbolId){ (SymbolId) row->key });
}

static bool kernel_matches(void *state, const Selection *selection, const Row *row, const Pattern *pattern) {
        return pattern_matches(pattern, row->name) ||
               pattern_matches(pattern, category_name(row_function(state, row)->category)) ||
               pattern_matches(pattern, describe(selection, (SymbolId) row->key));
}

/* A bar of the kernel's time by category, and the legend with each one's CPU%. */
static void add_legend(const Selection *selection, const uint64_t *samples, Page *page) {
        _cleanup_(page_deinit) Page categories = { .wanted = PAGE_ALL_ROWS };
        _cleanup_(array_cleanup) ARRAY(BarPart) parts = {};
        size_t max_lines = page->is_text ? SIZE_MAX : (size_t) MAX(page->height / 5, 1);
        Line *line;

        for (Category category = 0; category < CATEGORY_MAX; category++)
                if (samples[category])
                        page_add_row(&categories, &(Row){ category, category_name(category), samples[category] });
        page_finish(&categories);
        if (categories.rows.n == 0)
                return;

        ARRAY_FOREACH(row, &categories.rows)
                array_push(&parts, (BarPart){ category_style(row->key), parts.n % 2 ? BAR_KERNEL : BAR_USER,
                                              (double) row->samples / (double) selection->kernel });
        if (page->height >= BAR_MIN_HEIGHT) {
                line = lines_add(&page->panel);
                line_add(line, ROLE_LABEL, selection->is_time ? "Kernel CPU% " : "Kernel ");
                selection_add_cost(selection, line, ROLE_STRONG, selection->kernel);
                line_add(line, ROLE_STRONG, " ");
                line_add_bar(line, page->width - line->width, parts.items, parts.n, " ");
        }
        line = lines_add(&page->panel);
        line_add(line, ROLE_LABEL, page->panel.n == 1 && selection->is_time ? "CPU%" : "");
        ARRAY_FOREACH(row, &categories.rows) {
                _cleanup_(line_deinit) Line entry = {};

                line_format(&entry, category_style(row->key), "■ %s ", row->name);
                selection_add_cost(selection, &entry, ROLE_PLAIN, row->samples);
                if (line->width + 2 + entry.width > page->width && page->panel.n < max_lines)
                        line = lines_add(&page->panel);
                line_add(line, ROLE_PLAIN, line->width ? "  " : "");
                line_append(line, &entry);
        }
}

static void kernel_list(void *state, const Selection *selection, Page *page) {
        Kernel *kernel = state;
        uint64_t samples[CATEGORY_MAX] = {};

        TABLE_FOREACH(Function, function, &kernel->functions) {
                SymbolId symbol = *(const SymbolId *) table_key(&kernel->functions, function);
                Row row = { symbol, row_store_name(selection->store, symbol), function->samples };

                row.sort_value = (double) function->samples;
                row.sort_text = page->sort == NAME       ? row.name
                                : page->sort == CATEGORY ? category_name(function->category)
                                                         : NULL;
                samples[function->category] += function->samples;
                if (function->samples && kernel_matches(state, selection, &row, &selection->settings->filter))
                        page_add_row(page, &row);
        }
        kernel->is_narrow = page->width < SIDE_BY_SIDE_MIN_WIDTH && !page->is_text;
        for (int id = CPU; id <= (kernel->is_narrow ? NAME : DESCRIPTION); id++)
                if (!kernel->is_narrow || id == CPU || id == NAME)
                        page_add_column(page, &columns[id]);
        add_legend(selection, samples, page);

        /* Neither a second line for each description nor the details may keep the wanted number of rows from fitting.
         */
        int room = page->height - (int) page->panel.n - 1;
        page->row_lines = (kernel->is_narrow && room >= NARROW_WRAP_MIN_ROOM) ||
                                          room - DETAIL_LINES > 2 * MIN(ROWS_WANTED, (int) page->n_added)
                                  ? 2
                                  : 1;
        page->detail_lines = room >= ROWS_WANTED && room <= ROWS_WANTED + DETAIL_LINES ? 0 : DETAIL_LINES;
        page->noun = "kernel functions";
        page->empty = selection_busy(selection) ? "None of these samples was taken in the kernel." : NULL;
}

static void add_description(const Selection *selection, SymbolId symbol, const Function *function, Line *line) {
        if (function->described == symbol)
                line_add(line, ROLE_PLAIN, describe(selection, symbol) ?: "");
        else if (function->described)
                line_format(line, ROLE_FAINT, "Called under %s: %s",
                            row_store_name(selection->store, function->described),
                            describe(selection, function->described));
        else
                line_add(line, ROLE_FAINT, "Not in the dictionary yet; see cpuprof dict --help.");
}

static void kernel_cell(void *state, const Selection *selection, const Row *row, const PageColumn *column, Line *line) {
        const Function *function = row_function(state, row);

        switch (column->id) {
        case CPU:
                return selection_add_cost(selection, line, ROLE_STRONG, row->samples);
        case SHARE:
                return line_add_percent(line, ROLE_PLAIN, selection_share(selection, row->samples));
        case CATEGORY:
                return line_add(line, category_style(function->category), category_name(function->category));
        case NAME:
                line_add(line, category_style(function->category), row->name);
                line_cut(line, column->width);
                if (!((Kernel *) state)->is_narrow)
                        return;
                line_break(line);
                return add_description(selection, (SymbolId) row->key, function, line);
        default:
                return add_description(selection, (SymbolId) row->key, function, line);
        }
}

static void kernel_detail(void *state, const Selection *selection, const Row *row, Line *line) {
        const Function *function = row_function(state, row);

        line_add(line, ROLE_STRONG, row->name);
        line_format(line, category_style(function->category), " [%s] ", category_name(function->category));
        add_description(selection, (SymbolId) row->key, function, line);
}

static RowTarget kernel_subject(void *state, const Selection *selection, const Row *row) {
        return row_target_symbol(selection, (SymbolId) row->key);
}

const View kernel_view = {
        .title = "Kernel",
        .summary = "what the kernel is doing, in plain words, with the CPU% of each of its parts",
        .columns = columns,
        .state_size = sizeof(Kernel),
        .clear = kernel_clear,
        .add = kernel_add,
        .list = kernel_list,
        .cell = kernel_cell,
        .detail = kernel_detail,
        .matches = kernel_matches,
        .subject = kernel_subject,
};
