/* The most frequent call chains, innermost function first. */
#include "client/top/view.h"

enum {
        SHARE,
        CPU,
        BAR,
        PROGRAM,
        FRAMES,
};

static const PageColumn columns[] = {
        { SHARE, "Share", 6, .numeric = true, .sortable = true },
        { CPU, "CPU%", 5, .optional = 3, .numeric = true },
        { BAR, "", 6, .grow = 1, .max_width = 20, .is_picture = true },
        { PROGRAM, "Program", 8, .grow = 1, .max_width = 15, .optional = 2, .sortable = true },
        { FRAMES, "Function ← its callers", 24, .grow = 12, .sortable = true },
        {},
};

/* With only the kernel on show, the chains of all programs are one, and the fields after the first are 0. */
typedef struct StackKey {
        StackId kernel, user;
        StringId program, cut;
} StackKey;

typedef struct StackRow {
        StackKey key;
        ThreadId thread; /* one that ran it */
        uint64_t samples;
} StackRow;

typedef struct Stacks {
        ARRAY(StackRow) chains;
        Table positions; /* StackKey → position + 1 */
        uint64_t most;
} Stacks;

static void stacks_clear(void *state) {
        Stacks *stacks = state;

        array_deinit(&stacks->chains);
        table_deinit(&stacks->positions);
        stacks->positions = TABLE_INIT(StackKey, uint32_t);
}

static bool chain_matches(const StackKey *key, const RowStore *store, const Pattern *pattern) {
        return pattern_matches_stack(pattern, store, key->kernel) || pattern_matches_stack(pattern, store, key->user) ||
               pattern_matches(pattern, profile_string(store->rows, key->program));
}

static void stacks_add(void *state, const Selection *selection, const Sample *sample) {
        Stacks *stacks = state;
        StackKey key = { .kernel = sample->kernel_stack };

        if (selection->settings->space != SPACE_KERNEL)
                key = (StackKey){ sample->kernel_stack, sample->user_stack,
                                  process_label(profile_thread_process(selection->rows, sample->thread)), sample->cut };
        if (chain_matches(&key, selection->store, &selection->settings->filter))
                array_find_or_push(&stacks->chains, &stacks->positions, &key, (StackRow){ key, sample->thread })
                        ->samples += sample->count;
}

static SymbolId chain_leaf(const StackRow *chain, const RowStore *store) {
        return row_store_symbol(store, profile_stack(store->rows, chain->key.kernel ?: chain->key.user).frames[0]);
}

/* Equal rows are ordered by this. With the stack's id on top, a later chain seldom displaces an earlier one. */
static uint64_t chain_hash(const StackKey *key) {
        return (uint64_t) key->user << 32 | ((key->kernel * 0x9e3779b1u + key->program) * 0x85ebca6bu + key->cut);
}

static void stacks_list(void *state, const Selection *selection, Page *page) {
        Stacks *stacks = state;
        const RowStore *store = selection->store;

        stacks->most = 1;
        ARRAY_FOREACH(chain, &stacks->chains) {
                const StackKey *key = &chain->key;

                stacks->most = MAX(stacks->most, chain->samples);
                if (!chain->samples || (page->sort == SHARE && page_skips_row(page, chain_hash(key), chain->samples)))
                        continue;

                Row row = { chain_hash(key), .samples = chain->samples };
                row.item = (uint32_t) (chain - stacks->chains.items);
                row.sort_value = (double) chain->samples;
                row.sort_text = page->sort == PROGRAM  ? profile_string(store->rows, key->program)
                                : page->sort == FRAMES ? row_store_name(store, chain_leaf(chain, store))
                                                       : NULL;
                page_add_row(page, &row);
        }
        for (int id = SHARE; id <= FRAMES; id++)
                if (id != PROGRAM || selection->settings->space != SPACE_KERNEL)
                        page_add_column(page, &columns[id]);
        page->row_lines = CLAMP(page->height / CLAMP((int) page->n_added, 1, 8), 1, 12);
        page->detail_lines = 2;
        page->noun = "stacks";
}

static const StackRow *row_chain(void *state, const Row *row) {
        return &((Stacks *) state)->chains.items[row->item];
}

static void add_frames(const RowStore *store, StackId id, const char *first_arrow, Line *line) {
        Stack stack = profile_stack(store->rows, id);

        for (size_t i = 0; i < stack.n; i++) {
                if (line->width > 0)
                        line_add(line, i == 0 ? ROLE_STRONG : ROLE_FAINT, i == 0 ? first_arrow : " ← ");
                if (profile_frame(store->rows, stack.frames[i])->inferred)
                        line_add(line, ROLE_FAINT, "? ");
                line_add(line, category_style(row_store_frame_category(store, stack, i)),
                         row_store_name(store, row_store_symbol(store, stack.frames[i])));
        }
}

static void stacks_cell(void *state, const Selection *selection, const Row *row, const PageColumn *column, Line *line) {
        const RowStore *store = selection->store;
        const StackKey *key = &row_chain(state, row)->key;
        BarPart part = { key->kernel ? ROLE_KERNEL : ROLE_USER, key->kernel ? BAR_KERNEL : BAR_USER,
                         (double) row->samples / (double) ((Stacks *) state)->most };

        switch (column->id) {
        case SHARE:
                return line_add_percent(line, ROLE_STRONG, selection_share(selection, row->samples));
        case CPU:
                return selection_add_cost(selection, line, ROLE_PLAIN, row->samples);
        case BAR:
                return line_add_bar(line, column->width, &part, 1, BAR_REST);
        case PROGRAM:
                line_add(line, ROLE_STRONG, profile_string(store->rows, key->program));
                return line_cut(line, column->width);
        default:
                add_frames(store, key->kernel, "", line);
                add_frames(store, key->user, " ⇐ ", line);
                if (key->cut)
                        line_format(line, ROLE_WARNING, "%s[incomplete: %s]", line->width ? " ← " : "",
                                    profile_string(store->rows, key->cut));
        }
}

static void stacks_detail(void *state, const Selection *selection, const Row *row, Line *line) {
        detail_of_symbol(selection, chain_leaf(row_chain(state, row), selection->store), line);
}

static bool stacks_matches(void *state, const Selection *selection, const Row *row, const Pattern *pattern) {
        return chain_matches(&row_chain(state, row)->key, selection->store, pattern);
}

static RowTarget stacks_subject(void *state, const Selection *selection, const Row *row) {
        const StackRow *chain = row_chain(state, row);
        RowTarget subject = row_target_symbol(selection, chain_leaf(chain, selection->store));

        subject.thread = chain->thread;
        return subject;
}

const View stacks_view = {
        .title = "Stacks",
        .summary = "the most frequent call chains, innermost first; ⇐ is where user code entered the kernel",
        .columns = columns,
        .state_size = sizeof(Stacks),
        .clear = stacks_clear,
        .add = stacks_add,
        .list = stacks_list,
        .cell = stacks_cell,
        .detail = stacks_detail,
        .matches = stacks_matches,
        .subject = stacks_subject,
};
