/* Processes by resident size; and once the selection is narrowed, the stacks that first touched what is resident. */
#include "client/analysis/memory-use.h"
#include "client/top/view.h"

enum {
        RESIDENT,
        GROWTH,
        ANON,
        MAPPED,
        SHARED,
        SWAP,
        LIMIT,
        HOST,
        PID,
        PROCESS,
        FRAMES,
};

static const PageColumn columns[] = {
        { RESIDENT, "Resident", AMOUNT_WIDTH, .numeric = true, .sortable = true },
        { GROWTH, "Growth", AMOUNT_WIDTH + 1, .numeric = true, .sortable = true },
        { ANON, "Anonymous", AMOUNT_WIDTH, .optional = 1, .numeric = true, .sortable = true },
        { MAPPED, "File", AMOUNT_WIDTH, .optional = 4, .numeric = true, .sortable = true },
        { SHARED, "Shared", AMOUNT_WIDTH, .optional = 5, .numeric = true, .sortable = true },
        { SWAP, "Swap", AMOUNT_WIDTH, .optional = 3, .numeric = true, .sortable = true },
        { LIMIT, "Limit", AMOUNT_WIDTH, .optional = 2, .numeric = true, .sortable = true },
        { HOST, "Host", 10, .grow = 1, .max_width = 24 },
        { PID, "PID", 7, .numeric = true },
        { PROCESS, "Process", 15, .grow = 1, .sortable = true },
        { FRAMES, "First touched by ← callers", 30, .grow = 12 },
        {},
};

typedef struct HolderKey {
        uint64_t start_ns;
        uint32_t pid;
        StringId name, host; /* history forgets the PIDs of small processes */
        StackId stack;
} HolderKey;

/* A process, or one of its stacks. */
typedef struct Holder {
        HolderKey key;
        ThreadId thread;
        MemoryUse use;
} Holder;

typedef struct Holders {
        ARRAY(Holder) list;
        Table positions; /* HolderKey → position + 1 */
} Holders;

static bool shows_stacks(const Selection *selection) {
        return selection->settings->focus.n > 0;
}

static void holders_clear(void *state) {
        Holders *holders = state;

        array_deinit(&holders->list);
        table_deinit(&holders->positions);
        holders->positions = TABLE_INIT(HolderKey, uint32_t);
}

static void holders_add(void *state, const Selection *selection, const Sample *sample) {
        const Process *process = profile_thread_process(selection->rows, sample->thread);
        MemoryEvent event = memory_event_of(selection->rows, sample->event);
        HolderKey key = { process->start_ns, process->pid, process->pid ? 0 : process->name, process->host,
                          sample->user_stack };
        Holders *holders = state;

        if (event >= MEMORY_KILLED || (event == MEMORY_TOUCHED) != shows_stacks(selection))
                return;

        Holder *holder = array_find_or_push(&holders->list, &holders->positions, &key, (Holder){ key, sample->thread });
        uint64_t *bytes = &holder->use.bytes[event];
        *bytes = event == MEMORY_LIMIT ? MAX(*bytes, sample->max_value) : *bytes + sample->value;
        holder->thread = event == MEMORY_ANON ? sample->thread : holder->thread;
}

static int64_t holder_figure(const Holder *holder, int column) {
        const uint64_t *bytes = holder->use.bytes;
        const uint64_t figures[FRAMES + 1] = {
                [RESIDENT] = memory_use_rss(&holder->use) + bytes[MEMORY_TOUCHED],
                [ANON] = bytes[MEMORY_ANON],
                [MAPPED] = bytes[MEMORY_FILE],
                [SHARED] = bytes[MEMORY_SHMEM],
                [SWAP] = bytes[MEMORY_SWAP],
                [LIMIT] = bytes[MEMORY_LIMIT],
        };

        return column == GROWTH ? memory_use_growth(&holder->use) : (int64_t) figures[column];
}

static const char *holder_name(const Holder *holder, const Profile *rows) {
        return profile_string(rows, process_label(profile_thread_process(rows, holder->thread)));
}

static bool holder_matches(const Holder *holder, const RowStore *store, const Pattern *pattern) {
        return pattern_matches(pattern, holder_name(holder, store->rows)) ||
               pattern_matches_stack(pattern, store, holder->key.stack);
}

static void memory_list(void *state, const Selection *selection, Page *page) {
        bool of_stacks = shows_stacks(selection);
        Holders *holders = state;

        holders_clear(holders);
        selection_visit(selection, selection->range, holders_add, holders);
        ARRAY_FOREACH(holder, &holders->list)
                if ((holder_figure(holder, RESIDENT) || holder_figure(holder, SWAP)) &&
                    holder_matches(holder, selection->store, &selection->settings->filter))
                        page_add_row(page, &(Row){
                                                   .key = hash_bytes(&holder->key, sizeof(holder->key)),
                                                   .sort_text = page->sort == PROCESS && !of_stacks
                                                                        ? holder_name(holder, selection->rows)
                                                                        : NULL,
                                                   .sort_value = (double) holder_figure(holder, of_stacks ? RESIDENT
                                                                                                          : page->sort),
                                                   .item = (uint32_t) (holder - holders->list.items),
                                           });
        for (int id = RESIDENT; id <= FRAMES; id++)
                if (id == HOST ? selection->store->has_hosts : of_stacks ? id == RESIDENT || id >= PID : id != FRAMES)
                        page_add_column(page, &columns[id]);
        page->row_lines = of_stacks ? CLAMP(page->height / CLAMP((int) page->n_added, 1, 8), 1, 12) : 1;
        page->noun = of_stacks ? "stacks" : "processes";
        page->empty = selection->buffer->n_messages ? "No memory is known of this selection." : "";
        if (of_stacks)
                line_add(&page->note, ROLE_FAINT, "anonymous memory; 'cpuprof heap' shows who allocated it");
}

static const Holder *row_holder(void *state, const Row *row) {
        return &((Holders *) state)->list.items[row->item];
}

static void memory_cell(void *state, const Selection *selection, const Row *row, const PageColumn *column, Line *line) {
        const Holder *holder = row_holder(state, row);
        Stack stack = profile_stack(selection->rows, holder->key.stack);
        int64_t figure = holder_figure(holder, column->id);
        char text[AMOUNT_TEXT_MAX_BYTES];

        switch (column->id) {
        case HOST:
                return line_add(line, ROLE_PLAIN, profile_string(selection->rows, holder->key.host));
        case PID:
                return holder->key.pid ? line_format(line, ROLE_PLAIN, "%u", holder->key.pid)
                                       : line_add(line, ROLE_FAINT, "-");
        case PROCESS:
                return line_add(line, ROLE_PLAIN, holder_name(holder, selection->rows));
        case FRAMES:
                if (stack.n == 0)
                        line_add(line, ROLE_FAINT, "[unattributed]");
                for (size_t i = 0; i < stack.n; i++) {
                        line_add(line, ROLE_FAINT, i > 0 ? " ← " : "");
                        line_add(line, i > 0 ? ROLE_PLAIN : ROLE_STRONG,
                                 profile_frame_qualified(selection->rows, stack.frames[i]));
                }
                return;
        default:
                if (!figure)
                        return line_add(line, ROLE_FAINT, "-");
                line_format(line, column->id == RESIDENT ? ROLE_STRONG : ROLE_PLAIN, "%s%s",
                            figure < 0             ? "-"
                            : column->id == GROWTH ? "+"
                                                   : "",
                            amount_format(figure < 0 ? -(uint64_t) figure : (uint64_t) figure, "bytes", text));
        }
}

static bool memory_matches(void *state, const Selection *selection, const Row *row, const Pattern *pattern) {
        return holder_matches(row_holder(state, row), selection->store, pattern);
}

static RowTarget memory_subject(void *state, const Selection *selection, const Row *row) {
        const Holder *holder = row_holder(state, row);
        Stack stack = profile_stack(selection->rows, holder->key.stack);

        if (stack.n > 0)
                return row_target_symbol(selection, row_store_symbol(selection->store, stack.frames[0]));
        return (RowTarget){ focus_target_process(selection->rows,
                                                 profile_thread(selection->rows, holder->thread)->process),
                            .thread = holder->thread };
}

const View memory_view = {
        .title = "Memory",
        .summary = "processes by resident size; Enter shows the stacks that first touched a process's memory",
        .columns = columns,
        .state_size = sizeof(Holders),
        .event = "memory",
        .clear = holders_clear,
        .list = memory_list,
        .cell = memory_cell,
        .matches = memory_matches,
        .subject = memory_subject,
};
