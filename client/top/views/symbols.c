/* The hottest functions, by the time in themselves and with all that they call. */
#include <inttypes.h>

#include "client/top/view.h"
#include "proto/base/parse.h"

enum {
        SELF,
        TOTAL,
        CPU,
        SAMPLES,
        SPACE,
        MODULE,
        NAME,
        FIRST_CPU,                          /* plus a CPU's number */
        FIRST_EVENT = FIRST_CPU + CPUS_MAX, /* plus an EventId */
};

static const PageColumn columns[] = {
        { SELF, "Self%", 6, .numeric = true, .sortable = true },
        { TOTAL, "Total%", 7, .optional = 1, .numeric = true, .sortable = true },
        { CPU, "CPU%", 6, .optional = 4, .numeric = true },
        { SAMPLES, "Samples", 7, .optional = 3, .numeric = true },
        { SPACE, "", 3 },
        { MODULE, "Module", 12, .grow = 1, .max_width = 24, .optional = 2, .sortable = true },
        { NAME, "Symbol", 20, .grow = 4, .sortable = true },
        {},
};

/* A row's key is a SymbolId, or one of these. */
#define KEY_PROCESS (UINT64_C(1) << 32) /* plus a ProcessId: all its user code */
#define KEY_KERNEL_TOTAL (UINT64_C(2) << 32)
#define KEY_USER_TOTAL (UINT64_C(3) << 32)

#define CPU_COLUMN_WIDTH 6

typedef struct CellKey {
        uint64_t row, column;
} CellKey;

typedef struct Symbols {
        CostCounter counter;
        Table folded; /* a row's key → StackCost */
        Table cells;  /* CellKey → samples, for the columns of CPUs and of further events */
} Symbols;

static void symbols_clear(void *state) {
        Symbols *symbols = state;

        array_deinit(&symbols->counter.by_symbol);
        table_deinit(&symbols->folded);
        table_deinit(&symbols->cells);
        *symbols = (Symbols){ .folded = TABLE_INIT(uint64_t, StackCost), .cells = TABLE_INIT(CellKey, uint64_t) };
}

static void add_to_cell(Symbols *symbols, uint64_t row, uint64_t column, uint64_t count) {
        *(uint64_t *) table_put(&symbols->cells, &(CellKey){ row, column }) += count;
}

static void symbols_add(void *state, const Selection *selection, const Sample *sample) {
        Symbols *symbols = state;
        const RowStore *store = selection->store;
        const Settings *settings = selection->settings;
        uint64_t process = KEY_PROCESS + profile_thread(store->rows, sample->thread)->process;
        uint64_t key = settings->fold_user && !sample->kernel_stack ? process : row_store_leaf(store, sample);
        StackCost *folded = key == process ? table_put(&symbols->folded, &key) : NULL;
        Sample counted = *sample;

        if (sample->event != selection->event) {
                add_to_cell(symbols, key, FIRST_EVENT + sample->event, sample->count);
                add_to_cell(symbols, sample->kernel_stack ? KEY_KERNEL_TOTAL : KEY_USER_TOTAL,
                            FIRST_EVENT + sample->event, sample->count);
                return;
        }
        if (settings->per_cpu && sample->cpu < CPUS_MAX)
                add_to_cell(symbols, key, FIRST_CPU + sample->cpu, sample->count);

        if (settings->space == SPACE_KERNEL || settings->fold_user)
                counted.user_stack = 0;
        if (folded)
                cost_add(&folded->self, sample);
        else
                cost_counter_add(&symbols->counter, store->rows, &store->symbols, &counted);
        if (settings->fold_user && settings->space != SPACE_KERNEL && (sample->user_stack || folded))
                cost_add(&((StackCost *) table_put(&symbols->folded, &process))->total, sample);
}

static bool key_is_symbol(uint64_t key) {
        return key < KEY_PROCESS;
}

static const Process *key_process(const Selection *selection, uint64_t key) {
        return profile_process(selection->rows, (ProcessId) key);
}

static StackCost key_cost(const Symbols *symbols, const Selection *selection, uint64_t key) {
        if (key >= KEY_KERNEL_TOTAL)
                return (StackCost){ .self.samples = key == KEY_KERNEL_TOTAL ? selection->kernel : selection->user };
        return key_is_symbol(key) ? symbols->counter.by_symbol.items[key]
                                  : *(StackCost *) table_get(&symbols->folded, &key);
}

static uint64_t key_cell(const Symbols *symbols, const Selection *selection, uint64_t key, int column) {
        const uint64_t *count = table_get(&symbols->cells, &(CellKey){ key, (uint64_t) column });

        if (key >= KEY_KERNEL_TOTAL && column < FIRST_EVENT) {
                const CpuUse *cpu = &selection->cpus.items[column - FIRST_CPU];

                return key == KEY_KERNEL_TOTAL ? cpu->kernel : cpu->user;
        }
        return count ? *count : 0;
}

static const char *key_module(const Selection *selection, uint64_t key) {
        if (key >= KEY_KERNEL_TOTAL)
                return "";
        return key_is_symbol(key) ? row_store_module_name(selection->store, (SymbolId) key) : "[user code]";
}

static bool symbols_matches(void *state, const Selection *selection, const Row *row, const Pattern *pattern) {
        return pattern_matches(pattern, row->name) || pattern_matches(pattern, key_module(selection, row->key));
}

static bool has_other_events(const Symbols *symbols, const Selection *selection, uint64_t key) {
        ARRAY_FOREACH(event, &selection->buffer->events)
                if (*event != selection->event && key_cell(symbols, selection, key, FIRST_EVENT + (int) *event))
                        return true;
        return false;
}

static void add_row(Symbols *symbols, const Selection *selection, uint64_t key, Page *page) {
        StackCost cost = key_cost(symbols, selection, key);
        Row row = { .key = key, .samples = cost.self.samples };

        if (cost.self.samples + cost.total.samples == 0 && !has_other_events(symbols, selection, key))
                return;
        row.name = key_is_symbol(key) ? row_store_name(selection->store, (SymbolId) key)
                                      : profile_string(selection->rows, process_label(key_process(selection, key)));
        row.sort_text = page->sort == NAME ? row.name : page->sort == MODULE ? key_module(selection, key) : NULL;
        /* Among the functions that only call others, the widest come first. */
        row.sort_value = page->sort >= FIRST_CPU ? (double) key_cell(symbols, selection, key, page->sort)
                         : page->sort == TOTAL
                                 ? (double) cost.total.samples
                                 : (double) cost.self.samples + selection_share(selection, cost.total.samples) / 101;
        if (symbols_matches(symbols, selection, &row, &selection->settings->filter))
                page_add_row(page, &row);
}

static uint64_t cpu_samples(const CpuUse *cpu) {
        return cpu->user + cpu->kernel;
}

/* As many of the busiest as fit, in their own order. */
static void add_cpu_columns(const Selection *selection, Page *page) {
        size_t room = page->is_text ? SIZE_MAX : (size_t) MAX((page->width - 32) / (CPU_COLUMN_WIDTH + 1), 1);
        _cleanup_(page_deinit) Page busiest = { .wanted = room };

        ARRAY_FOREACH(cpu, &selection->cpus)
                page_add_row(&busiest, &(Row){ (uint64_t) (cpu - selection->cpus.items), .samples = cpu_samples(cpu) });
        page_finish(&busiest);
        for (size_t cpu = 0; cpu < selection->cpus.n; cpu++) {
                PageColumn column = { FIRST_CPU + (int) cpu, "", CPU_COLUMN_WIDTH, .numeric = true, .sortable = true };

                snprintf(column.title, sizeof(column.title), cpu < 100 ? "CPU%zu" : "C%zu", cpu);
                if (!selection->is_time)
                        column.width = AMOUNT_WIDTH;
                if (page_find(&busiest, cpu) >= 0)
                        page_add_column(page, &column);
        }
        if (cpu_samples(&selection->any_cpu))
                line_add(&page->note, ROLE_WARNING, "some of these samples no longer have a CPU");
        else if (busiest.is_cut)
                line_format(&page->note, ROLE_PLAIN, "the busiest %zu of %zu CPUs", room, selection->cpus.n);
}

static void add_event_columns(const Selection *selection, Page *page) {

        ARRAY_FOREACH(event, &selection->buffer->events) {
                PageColumn column = { FIRST_EVENT + (int) *event, .numeric = true, .sortable = true };

                snprintf(column.title, sizeof(column.title), "%.20s", event_name(selection->rows, *event));
                column.width = MAX((int) strlen(column.title) + 1, AMOUNT_WIDTH);
                if (*event != selection->event)
                        page_add_column(page, &column);
        }
}

static void symbols_list(void *state, const Selection *selection, Page *page) {
        Symbols *symbols = state;
        bool per_cpu = selection->settings->per_cpu;

        for (int id = SELF; id <= NAME; id++) {
                if (id == SPACE && per_cpu)
                        add_cpu_columns(selection, page);
                if (id == SPACE)
                        add_event_columns(selection, page);
                page_add_column(page, &columns[id]);
        }
        /* A function may have samples of other events only. */
        (void) array_reach(&symbols->counter.by_symbol, profile_end(selection->rows, ROW_SYMBOL) - 1);
        for (uint64_t key = 0; key < symbols->counter.by_symbol.n; key++)
                add_row(symbols, selection, key, page);
        TABLE_FOREACH(StackCost, cost, &symbols->folded)
                add_row(symbols, selection, *(const uint64_t *) table_key(&symbols->folded, cost), page);
        if (per_cpu || selection->buffer->events.n > 1) {
                array_push(&page->totals, (Row){ KEY_KERNEL_TOTAL, "Kernel total" });
                array_push(&page->totals, (Row){ KEY_USER_TOTAL, "User total" });
        }
        page->noun = "symbols";
        page->detail_lines = 2;
}

static void symbols_cell(void *state, const Selection *selection, const Row *row, const PageColumn *column,
                         Line *line) {
        StackCost cost = key_cost(state, selection, row->key);
        bool in_kernel = key_is_symbol(row->key) ? row_store_in_kernel(selection->store, (SymbolId) row->key)
                                                 : row->key == KEY_KERNEL_TOTAL;
        Role role = in_kernel ? ROLE_KERNEL : ROLE_USER;

        switch (column->id) {
        case SELF:
                return line_add_percent(line, ROLE_STRONG, selection_share(selection, cost.self.samples));
        case TOTAL:
                if (row->key < KEY_KERNEL_TOTAL)
                        line_add_percent(line, ROLE_PLAIN,
                                         selection_share(selection, MAX(cost.total.samples, cost.self.samples)));
                return;
        case CPU:
                return selection_add_cost(selection, line, ROLE_PLAIN, cost.self.samples);
        case SAMPLES:
                return line_add_count(line, ROLE_PLAIN, cost.self.samples);
        case SPACE:
                return line_add(line, role, in_kernel ? "[k]" : "[u]");
        case MODULE:
                return line_add(line, ROLE_PLAIN, key_module(selection, row->key));
        case NAME:
                line_add(line, role, row->name);
                if (!key_is_symbol(row->key) && row->key < KEY_KERNEL_TOTAL)
                        line_format(line, ROLE_PLAIN, " (%" PRIu32 ")", key_process(selection, row->key)->pid);
                return;
        default:
                return selection_add_amount(
                        selection, column->id >= FIRST_EVENT ? (EventId) (column->id - FIRST_EVENT) : selection->event,
                        line, ROLE_PLAIN, key_cell(state, selection, row->key, column->id));
        }
}

static void symbols_detail(void *state, const Selection *selection, const Row *row, Line *line) {
        if (key_is_symbol(row->key))
                detail_of_symbol(selection, (SymbolId) row->key, line);
        else
                line_add(line, ROLE_PLAIN, profile_string(selection->rows, key_process(selection, row->key)->cmdline));
}

static RowTarget symbols_subject(void *state, const Selection *selection, const Row *row) {
        if (key_is_symbol(row->key))
                return row_target_symbol(selection, (SymbolId) row->key);
        return (RowTarget){ .target = focus_target_process(selection->rows, (ProcessId) row->key) };
}

const View symbols_view = {
        .title = "Symbols",
        .summary = "the hottest functions: Self% is the share of samples in one, and Total% adds all that it calls",
        .columns = columns,
        .state_size = sizeof(Symbols),
        .clear = symbols_clear,
        .add = symbols_add,
        .adds_all_events = true,
        .list = symbols_list,
        .cell = symbols_cell,
        .detail = symbols_detail,
        .matches = symbols_matches,
        .subject = symbols_subject,
};
