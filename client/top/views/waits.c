/* Locks and Waits: each waiter beside the thread that held it up or woke it. Showing either starts a trace. */
#include "client/analysis/wait-side.h"
#include "client/top/view.h"

#define TEXT_FRAMES 9

enum {
        WAIT,
        RUNQUEUE,
        COUNT,
        MEAN,
        LONGEST,
        WAITER,
        PEER,
        N_COLUMNS,
};

static const PageColumn lock_columns[] = {
        { WAIT, "Wait", 9, .numeric = true, .sortable = true },
        { COUNT, "Waits", 6, .optional = 1, .numeric = true, .sortable = true },
        { MEAN, "Mean", 9, .optional = 3, .numeric = true, .sortable = true },
        { LONGEST, "Longest", 9, .optional = 2, .numeric = true, .sortable = true },
        { WAITER, "← Waiter", 26, .grow = 1 },
        { PEER, "→ Holder", 26, .grow = 1 },
        {},
};

static const PageColumn sleep_columns[] = {
        { WAIT, "Asleep", 9, .numeric = true, .sortable = true },
        { RUNQUEUE, "Runqueue", 9, .optional = 1, .numeric = true, .sortable = true },
        { COUNT, "Waits", 6, .optional = 2, .numeric = true, .sortable = true },
        { MEAN, "Mean", 9, .optional = 4, .numeric = true, .sortable = true },
        { LONGEST, "Longest", 9, .optional = 3, .numeric = true, .sortable = true },
        { WAITER, "← Sleeper", 26, .grow = 1 },
        { PEER, "→ Waker", 26, .grow = 1 },
        {},
};

typedef struct Waits {
        WaitGroups groups;
        bool with_rest;
        bool adds_open; /* which of the two passes over the selection this is */
        size_t max_frames;
} Waits;

static void waits_clear(void *state) {
        groups_deinit(&((Waits *) state)->groups);
}

static void waits_add(void *userdata, const Selection *selection, const Sample *sample) {
        Waits *waits = userdata;

        if (outcome_is_open(wait_outcome(selection->rows, sample->wait)) == waits->adds_open)
                groups_add(&waits->groups, sample);
}

/* Every slice lists the waits that were open at its end, so only those of the last slice are counted. */
static void waits_gather(Waits *waits, const Selection *selection, GroupBy by) {
        TimeRange last = {};

        ARRAY_FOREACH(slice, &selection->buffer->slices)
                if (range_holds(selection->range, slice))
                        last = (TimeRange){ slice->span.start_ns, selection->range.until_ns };
        groups_deinit(&waits->groups);
        groups_init(&waits->groups, selection->rows, by);
        waits->groups.by_program = true;
        waits->groups.folder = selection->settings->unfold ? NULL : &selection->store->folder;
        waits->adds_open = false;
        selection_visit(selection, selection->range, waits_add, waits);
        waits->adds_open = true;
        selection_visit(selection, last, waits_add, waits);
        groups_finish(&waits->groups, waits->with_rest);
}

static bool group_matches(const WaitGroup *group, const RowStore *store, const Pattern *pattern) {
        const GroupKey *key = &group->key;
        const Profile *rows = store->rows;
        const StackId stacks[] = { key->kernel_stack, key->user_stack, key->holder_kernel_stack,
                                   key->holder_user_stack };

        for (size_t i = 0; i < ELEMENTSOF(stacks); i++)
                if (pattern_matches_stack(pattern, store, stacks[i]))
                        return true;
        const Wait *wait = profile_wait(rows, group->example.wait);
        StringId label = process_label(profile_thread_process(rows, group->example.thread));
        return pattern_matches(pattern, profile_string(rows, label)) ||
               pattern_matches(pattern, profile_string(rows, wait->lock ?: wait->object)) ||
               pattern_matches(pattern, wait_kind_name(key->kind));
}

static uint64_t group_figure(const WaitGroup *group, int column) {
        const uint64_t figures[N_COLUMNS] = { group->wait_ns, group->runqueue_ns, group->n_waits, group_mean_ns(group),
                                              group->longest_ns };

        return figures[column];
}

/* In every order, rest comes after the other sleeps. Rows have no share of the samples, as their figures are times. */
static void waits_list(Waits *waits, const Selection *selection, Page *page) {
        ARRAY_FOREACH(group, &waits->groups.list) {
                double figure = (double) group_figure(group, page->sort);
                bool is_last = waits->groups.by != BY_LOCK_PAIR && group->key.is_rest;

                if (group_matches(group, selection->store, &selection->settings->filter))
                        page_add_row(page, &(Row){ hash_bytes(&group->key, sizeof(group->key)),
                                                   .sort_value = is_last ? -1 / (1 + figure) : figure,
                                                   .item = (uint32_t) (group - waits->groups.list.items) });
        }
        page->row_lines = CLAMP(page->height / CLAMP((int) page->n_added, 1, 4), 4, 12);
        waits->max_frames = page->is_text ? TEXT_FRAMES : (size_t) page->row_lines - 1;
}

static void locks_list(void *state, const Selection *selection, Page *page) {
        Waits *waits = state;
        char rest[AMOUNT_TEXT_MAX_BYTES];

        waits_gather(waits, selection, BY_LOCK_PAIR);
        waits_list(waits, selection, page);
        page->noun = "pairs";
        page->empty = selection->event ? "No contention was seen. This does not see " UNSEEN_LOCKS
                                         ": Waits (7) shows every sleep."
                                       : "There is no trace of locks here.";
        if (waits->groups.rest_ns)
                line_format(&page->note, ROLE_FAINT, "%s of rest is left out%s",
                            wait_format(waits->groups.rest_ns, rest), page->is_text ? "" : "; Space shows it");
}

static void sleeps_list(void *state, const Selection *selection, Page *page) {
        const WaitGroups *groups = &((Waits *) state)->groups;
        char work[AMOUNT_TEXT_MAX_BYTES], rest[AMOUNT_TEXT_MAX_BYTES];

        waits_gather(state, selection, BY_PROCESS_STACK);
        waits_list(state, selection, page);
        page->noun = "stacks";
        page->empty = selection->event ? "No thread has waited." : "There is no trace of off-CPU time here.";
        if (groups->rest_ns)
                line_format(&page->note, ROLE_FAINT, "%s with work in hand, %s at rest",
                            wait_format(groups->wait_ns - groups->rest_ns, work), wait_format(groups->rest_ns, rest));
}

static const WaitGroup *row_group(void *state, const Row *row) {
        return &((Waits *) state)->groups.list.items[row->item];
}

/* Each line is cut by itself, so that the two sides stay level. */
static void add_side(Line *cell, Line *title, const WaitSide *side, Style style, const char *mark, int width) {
        line_cut(title, width);
        line_append(cell, title);
        ARRAY_FOREACH(frame, &side->frames) {
                _cleanup_(line_deinit) Line line = {};

                line_format(&line, style, "%s %s", mark, *frame);
                line_cut(&line, width);
                line_break(cell);
                line_append(cell, &line);
        }
}

static void waits_cell(void *state, const Selection *selection, const Row *row, const PageColumn *column, Line *line) {
        const Waits *waits = state;
        const WaitGroup *group = row_group(state, row);
        uint64_t figure = group_figure(group, column->id);
        _cleanup_(wait_side_deinit) WaitSide side = {};
        _cleanup_(line_deinit) Line title = {};
        _cleanup_free_ char *what = NULL;
        char text[AMOUNT_TEXT_MAX_BYTES];

        switch (column->id) {
        case COUNT:
                return line_add_count(line, ROLE_PLAIN, figure);
        case WAITER:
                side = wait_side_of_waiter(&waits->groups, group, waits->max_frames);
                what = group_describe(&waits->groups, group);
                if (group->key.is_rest)
                        line_add(&title, ROLE_FAINT, "rest: ");
                line_add(&title, group->key.is_rest ? ROLE_PLAIN : ROLE_STRONG, what);
                line_format(&title, ROLE_PLAIN, " in %s", side.title);
                return add_side(line, &title, &side, ROLE_WAITER, "←", column->width);
        case PEER:
                side = wait_side_of_peer(&waits->groups, group, waits->max_frames);
                line_add(&title, group->is_deadlocked ? ROLE_WARNING : ROLE_PLAIN, side.title);
                return add_side(line, &title, &side, ROLE_HOLDER, "→", column->width);
        default:
                line_add(line,
                         !figure              ? ROLE_FAINT
                         : column->id == WAIT ? ROLE_STRONG
                                              : ROLE_PLAIN,
                         figure ? wait_format(figure, text) : "-");
        }
}

static bool waits_matches(void *state, const Selection *selection, const Row *row, const Pattern *pattern) {
        return group_matches(row_group(state, row), selection->store, pattern);
}

static RowTarget waits_subject(void *state, const Selection *selection, const Row *row) {
        const WaitGroup *group = row_group(state, row);

        return (RowTarget){ focus_target_process(selection->rows,
                                                 profile_thread(selection->rows, group->example.thread)->process),
                            .thread = group->example.thread };
}

static bool locks_action(void *state, const Selection *selection, const Row *row, Action action) {
        ((Waits *) state)->with_rest ^= action == ACTION_TOGGLE;
        return action == ACTION_TOGGLE;
}

const View locks_view = {
        .title = "Locks",
        .summary = "who waits for a lock (←), beside who held it meanwhile (→)",
        .columns = lock_columns,
        .state_size = sizeof(Waits),
        .event = EVENT_LOCK_WAIT,
        .clear = waits_clear,
        .list = locks_list,
        .cell = waits_cell,
        .matches = waits_matches,
        .subject = waits_subject,
        .action = locks_action,
};

const View waits_view = {
        .title = "Waits",
        .summary = "where threads sleep (←) and what woke them (→); Runqueue is time spent waiting for a CPU",
        .columns = sleep_columns,
        .state_size = sizeof(Waits),
        .event = EVENT_OFF_CPU,
        .clear = waits_clear,
        .list = sleeps_list,
        .cell = waits_cell,
        .matches = waits_matches,
        .subject = waits_subject,
};
