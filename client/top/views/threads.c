/* Who uses the CPUs: threads, or groups of them, below a bar for each CPU. */
#include <inttypes.h>

#include "client/base/user-names.h"
#include "client/top/cpu-bars.h"
#include "client/top/view.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

/* "Now" is the slices that begin this shortly before the end, or else the last heartbeat. */
#define NOW_NS (2 * NS_PER_SEC)

enum {
        NOW, /* the order at first */
        CPU,
        KERNEL,
        USER,
        OFF,
        BAR,
        HOST,
        PID,
        TID,
        PROCESSES,
        OWNER,
        NAME,
        COMMAND,
};

static const PageColumn columns[] = {
        { NOW, "Now%", 6, .numeric = true, .sortable = true },
        { CPU, "CPU%", 6, .numeric = true, .sortable = true },
        { KERNEL, "Kern%", 6, .optional = 2, .numeric = true, .sortable = true },
        { USER, "User%", 6, .optional = 2, .numeric = true, .sortable = true },
        { OFF, "Off%", 5, .optional = 5, .numeric = true },
        { BAR, "", 10, .grow = 2, .max_width = 40, .is_picture = true },
        { HOST, "Host", 10, .grow = 1, .max_width = 24, .sortable = true },
        { PID, "PID", 7, .optional = 1, .numeric = true, .sortable = true },
        { TID, "TID", 7, .optional = 1, .numeric = true, .sortable = true },
        { PROCESSES, "Procs", 6, .optional = 1, .numeric = true, .sortable = true },
        { OWNER, "Owner", 8, .optional = 3, .sortable = true },
        { NAME, "Name", 15, .grow = 1, .sortable = true },
        { COMMAND, "Command", 24, .grow = 4, .optional = 6 },
        {},
};

typedef struct Use {
        uint64_t user, kernel;
} Use;

typedef struct Group {
        uint64_t key;
        Use use;
        uint64_t now; /* samples */
        bool has_exited;
        ProcessId process; /* one of its members */
        ThreadId thread;
        uint32_t n_processes;

        /* In the tree. Groups are counted from 1, and 0 is the root. */
        uint32_t parent;
        bool matches;
        uint64_t open_levels; /* those at which a sibling of it or of an ancestor is still to come */
} Group;

typedef struct Threads {
        Table uses; /* ThreadId → Use */
        ARRAY(Group) groups;
        Table by_key;     /* → position in `groups` + 1 */
        Table nows;       /* ThreadId → samples */
        uint64_t now_ns;  /* the time that those cover */
        Table ends;       /* a host, a PID and a start → the time of its exit */
        ProcessId n_seen; /* how far the store has been searched for those */
        double full_percent;
        UserNames users;
} Threads;

static void threads_clear(void *state) {
        Threads *threads = state;

        table_deinit(&threads->uses);
        table_deinit(&threads->by_key);
        table_deinit(&threads->nows);
        table_deinit(&threads->ends);
        array_deinit(&threads->groups);
        threads->nows = TABLE_INIT(ThreadId, uint64_t);
        threads->ends = TABLE_INIT(uint64_t[3], uint64_t);
        threads->n_seen = 0;
        threads->uses = TABLE_INIT(ThreadId, Use);
        threads->by_key = TABLE_INIT(uint64_t, uint32_t);
}

static void threads_deinit(void *state) {
        user_names_deinit(&((Threads *) state)->users);
}

static void threads_add(void *state, const Selection *selection, const Sample *sample) {
        Use *use = table_put(&((Threads *) state)->uses, &sample->thread);

        *(sample->kernel_stack ? &use->kernel : &use->user) += sample->count;
}

/* A file and a piece of history have no present. */
static bool has_now(const Selection *selection) {
        return selection->buffer->window_ns && selection->is_time;
}

static void now_add(void *state, const Selection *selection, const Sample *sample) {
        if (sample->event == selection->event)
                *(uint64_t *) table_put(&((Threads *) state)->nows, &sample->thread) += sample->count;
}

static void now_collect(Threads *threads, const Selection *selection) {
        TimeRange range = selection->range, last = selection->buffer->shown;
        uint64_t length_ns = MAX(NOW_NS, last.until_ns - last.since_ns);

        table_deinit(&threads->nows);
        threads->now_ns = 0;
        if (!has_now(selection))
                return;
        range.since_ns = MAX(range.since_ns, range.until_ns - MIN(length_ns, range.until_ns));
        selection_visit(selection, range, now_add, threads);
        ARRAY_FOREACH(slice, &selection->buffer->slices)
                threads->now_ns += range_holds(range, slice) ? slice->span.covered_ns : 0;
}

/* The rows of a process that were made before its exit do not have it. */
static bool process_has_exited(Threads *threads, const Selection *selection, const Process *process) {
        while (threads->n_seen < profile_end(selection->rows, ROW_PROCESS)) {
                const Process *row = profile_process(selection->rows, threads->n_seen++);

                if (row->end_ns)
                        *(uint64_t *) table_put(&threads->ends, (uint64_t[]){ row->host, row->pid, row->start_ns }) =
                                row->end_ns;
        }

        const uint64_t *end_ns =
                table_get(&threads->ends, (uint64_t[]){ process->host, process->pid, process->start_ns });
        return end_ns && *end_ns <= selection->range.until_ns;
}

static bool shows_processes(const Selection *selection) {
        Grouping grouping = selection->settings->grouping;

        return grouping == GROUP_THREAD || grouping == GROUP_PROCESS || grouping == GROUP_TREE;
}

static const char *user_name(Threads *threads, const Selection *selection, uint32_t uid) {
        return user_names_get(&threads->users, uid, selection->settings->is_local);
}

static uint64_t group_key(Grouping grouping, const Process *process, const Thread *thread) {
        uint64_t identity[] = { process->host,          process->start_ns, process->pid,
                                process_label(process), thread->tid,       thread->comm };

        switch (grouping) {
        case GROUP_PROGRAM:
                return process_label(process);
        case GROUP_USER:
                return process->uid;
        case GROUP_UNIT:
                return process->unit;
        default:
                return hash_bytes(identity, (grouping == GROUP_THREAD ? 6 : 4) * sizeof(uint64_t));
        }
}

/* In a tree the ancestors are made first, so a parent always has the lower position. */
static uint32_t group_find(Threads *threads, const Selection *selection, ProcessId id, ThreadId thread,
                           unsigned depth) {
        const Profile *rows = selection->rows;
        const Process *process = profile_process(rows, id);
        Grouping grouping = selection->settings->grouping;
        uint64_t key = group_key(grouping, process, profile_thread(rows, thread));
        uint32_t parent = 0;

        if (!table_get(&threads->by_key, &key) && grouping == GROUP_TREE && process->parent &&
            depth < PROFILE_ANCESTORS_MAX)
                parent = group_find(threads, selection, process->parent, 0, depth + 1);

        Group group = { .key = key, .process = id, .thread = thread, .parent = parent };
        group.has_exited = shows_processes(selection) && process_has_exited(threads, selection, process);

        const Group *found = array_find_or_push(&threads->groups, &threads->by_key, &key, group);
        return (uint32_t) (found - threads->groups.items);
}

static void groups_collect(Threads *threads, const Selection *selection) {
        _cleanup_(table_deinit) Table members = TABLE_INIT(uint64_t[4], bool);
        const Profile *rows = selection->rows;

        table_deinit(&threads->by_key);
        threads->groups.n = 0;
        array_push(&threads->groups, (Group){});
        TABLE_FOREACH(Use, use, &threads->uses) {
                if (use->user + use->kernel == 0)
                        continue;

                ThreadId thread = *(const ThreadId *) table_key(&threads->uses, use);
                const Process *process = profile_thread_process(rows, thread);
                uint32_t position = group_find(threads, selection, profile_thread(rows, thread)->process, thread, 0);
                bool *counted =
                        table_put(&members, (uint64_t[]){ position, process->host, process->pid, process->start_ns });
                Group *group = &threads->groups.items[position];

                group->use = (Use){ group->use.user + use->user, group->use.kernel + use->kernel };
                group->now += *(uint64_t *) (table_get(&threads->nows, &thread) ?: &(uint64_t){ 0 });
                group->n_processes += !EXCHANGE(*counted, true);
        }
}

static const char *group_name(Threads *threads, const Selection *selection, const Group *group) {
        const Profile *rows = selection->rows;
        const Process *process = profile_process(rows, group->process);

        switch (selection->settings->grouping) {
        case GROUP_THREAD:
                return profile_string(rows, profile_thread(rows, group->thread)->comm ?: process_label(process));
        case GROUP_USER:
                return user_name(threads, selection, process->uid);
        case GROUP_UNIT:
                return process->unit ? profile_string(rows, process->unit) : "[no unit]";
        default:
                return profile_string(rows, process_label(process));
        }
}

static bool threads_matches(void *state, const Selection *selection, const Row *row, const Pattern *pattern) {
        const Profile *rows = selection->rows;
        const Process *process = profile_process(rows, ((Threads *) state)->groups.items[row->item].process);

        return pattern_matches(pattern, row->name) ||
               (shows_processes(selection) && (pattern_matches(pattern, profile_string(rows, process_label(process))) ||
                                               pattern_matches(pattern, profile_string(rows, process->title)) ||
                                               pattern_matches(pattern, profile_string(rows, process->cmdline))));
}

static Row group_row(Threads *threads, const Selection *selection, uint32_t position, int sort) {
        const Group *group = &threads->groups.items[position];
        const Process *process = profile_process(selection->rows, group->process);
        Row row = { group->key, group_name(threads, selection, group), group->use.user + group->use.kernel };

        row.item = position;
        row.sort_text = sort == NAME    ? row.name
                        : sort == HOST  ? profile_string(selection->rows, process->host)
                        : sort == OWNER ? user_name(threads, selection, process->uid)
                                        : NULL;
        if (sort == NOW && has_now(selection)) {
                row.sort_value =
                        group->has_exited && selection->settings->grouping != GROUP_TREE ? 0 : (double) group->now;
                return row;
        }
        row.sort_value = sort == KERNEL      ? (double) group->use.kernel
                         : sort == USER      ? (double) group->use.user
                         : sort == PID       ? -(double) process->pid
                         : sort == TID       ? -(double) profile_thread(selection->rows, group->thread)->tid
                         : sort == PROCESSES ? group->n_processes
                                             : (double) row.samples;
        return row;
}

typedef ARRAY(Row) Rows;

static void tree_add_children(Threads *threads, const Rows *children, uint32_t parent, int depth, Page *page) {
        ARRAY_FOREACH(row, &children[parent]) {
                uint64_t sibling = row != array_last(&children[parent]) && depth < 64 ? UINT64_C(1) << depth : 0;

                threads->groups.items[row->item].open_levels = threads->groups.items[parent].open_levels | sibling;
                row->depth = depth;
                row->samples = 0;
                page_add_row(page, row);
                if (depth < PROFILE_ANCESTORS_MAX)
                        tree_add_children(threads, children, row->item, depth + 1, page);
        }
}

/* The ancestors that a whole selection has in common would only repeat its total, so all but the last are left out. */
static uint32_t tree_top(const Selection *selection, const Rows *children) {
        uint32_t top = 0;

        while ((selection->settings->is_partial || selection->settings->focus.n > 0) && children[top].n == 1) {
                const Row *only = children[top].items;
                const Rows *below = &children[only->item];

                if (below->n != 1 || below->items->samples != only->samples)
                        break;
                top = only->item;
        }
        return top;
}

/* A process shows the time of all its descendants too, and stays if the filter takes one of them. */
static void tree_list(Threads *threads, const Selection *selection, Page *page) {
        _cleanup_(page_deinit) Page sorted = { .reversed = page->reversed, .wanted = PAGE_ALL_ROWS };
        _cleanup_free_ Rows *children = memory_new(Rows, threads->groups.n);

        for (uint32_t i = (uint32_t) threads->groups.n - 1; i > 0; i--) {
                Group *group = &threads->groups.items[i], *parent = &threads->groups.items[group->parent];
                Row row = group_row(threads, selection, i, page->sort);

                parent->use = (Use){ parent->use.user + group->use.user, parent->use.kernel + group->use.kernel };
                parent->now += group->now;
                if (group->matches || threads_matches(threads, selection, &row, &selection->settings->filter)) {
                        parent->matches = true;
                        page_add_row(&sorted, &row);
                }
        }
        page_finish(&sorted);

        ARRAY_FOREACH(row, &sorted.rows)
                array_push(&children[threads->groups.items[row->item].parent], *row);
        page->shape = PAGE_AS_ADDED;
        tree_add_children(threads, children, tree_top(selection, children), 0, page);
        for (size_t i = 0; i < threads->groups.n; i++)
                array_deinit(&children[i]);
}

static void add_columns(const Threads *threads, const Selection *selection, Page *page) {
        static const char *const titles[GROUP_MAX] = { "Thread", "Process", "Program", "User", "Unit", "Process tree" };
        Grouping grouping = selection->settings->grouping;

        for (int i = NOW; i <= COMMAND; i++) {
                int id = i < BAR ? i + 1 : i == BAR ? NOW : i; /* NOW comes after the span's figures and their bar */

                if ((id == NOW && !has_now(selection)) || ((id == OFF || id == TID) && grouping != GROUP_THREAD) ||
                    ((id == HOST || id == PID || id == OWNER || id == COMMAND) && !shows_processes(selection)) ||
                    (id == HOST && !selection->store->has_hosts) || (id == PROCESSES && shows_processes(selection)))
                        continue;

                PageColumn *column = page_add_column(page, &columns[id]);
                if (id == CPU && page->sort == NOW && !has_now(selection))
                        column->id = NOW;
                if (id == BAR && selection->is_time)
                        snprintf(column->title, sizeof(column->title), " %.0f core%s", threads->full_percent / 100,
                                 threads->full_percent > 100 ? "s" : "");
                if (id == PID && grouping == GROUP_THREAD)
                        column->optional = 4;
                if (id == NAME) {
                        snprintf(column->title, sizeof(column->title), "%s", titles[grouping]);
                        column->max_width = grouping == GROUP_THREAD ? 16 : grouping == GROUP_PROCESS ? 24 : 0;
                        column->grow = shows_processes(selection) && grouping != GROUP_TREE ? 1 : 3;
                }
        }
}

static void threads_list(void *state, const Selection *selection, Page *page) {
        static const char *const nouns[GROUP_MAX] = {
                "threads", "processes", "programs", "users", "units", "processes"
        };
        Threads *threads = state;
        Grouping grouping = selection->settings->grouping;
        uint64_t most = 0;

        now_collect(threads, selection);
        groups_collect(threads, selection);
        if (grouping == GROUP_TREE)
                tree_list(threads, selection, page);
        for (uint32_t i = 1; i < threads->groups.n; i++) {
                Row row = group_row(threads, selection, i, page->sort);

                most = MAX(most, row.samples);
                if (grouping != GROUP_TREE && threads_matches(threads, selection, &row, &selection->settings->filter))
                        page_add_row(page, &row);
        }

        /* A bar is as many whole cores as the largest row needs. Sampling may put a full core a little over. */
        threads->full_percent =
                100 * (double) (1 + (int) CLAMP(selection_cpu_percent(selection, most) / 100 - 0.05, 0, 1e6));
        add_columns(threads, selection, page);
        cpu_bars_draw(selection, page->width, page->is_text ? INT16_MAX : MAX(page->height / 3, 1), &page->panel);
        page->noun = nouns[grouping];
        page->detail_lines = shows_processes(selection);
}

static void add_branches(Line *line, const Group *group, int depth) {
        for (int level = 1; level <= depth; level++) {
                bool open = level < 64 && group->open_levels >> level & 1;

                line_add(line, ROLE_FAINT, level < depth ? (open ? "│ " : "  ") : open ? "├ " : "└ ");
        }
}

static void add_id(Line *line, uint32_t id) {
        if (id)
                line_format(line, ROLE_PLAIN, "%" PRIu32, id);
        else
                line_add(line, ROLE_FAINT, "-");
}

/* Before its start a process was not off the CPU. */
static double share_lived(const Selection *selection, const Process *process) {
        uint64_t age_ns = selection->range.until_ns - process->start_ns;

        return age_ns > 0 && age_ns < selection->span.covered_ns ? (double) age_ns / (double) selection->span.covered_ns
                                                                 : 1;
}

static void threads_cell(void *state, const Selection *selection, const Row *row, const PageColumn *column,
                         Line *line) {
        Threads *threads = state;
        const Profile *rows = selection->rows;
        const Group *group = &threads->groups.items[row->item];
        const Process *process = profile_process(rows, group->process);
        /* An event that is not time has shares in place of cores. */
        double (*percent)(const Selection *selection, uint64_t count) =
                selection->is_time ? selection_cpu_percent : selection_share;
        double kernel = percent(selection, group->use.kernel), user = percent(selection, group->use.user);
        BarPart parts[] = { { ROLE_KERNEL, BAR_KERNEL, kernel / threads->full_percent },
                            { ROLE_USER, BAR_USER, user / threads->full_percent } };

        switch (column->id == NOW && !has_now(selection) ? CPU : column->id) {
        case NOW:
                if (group->has_exited)
                        return line_add(line, ROLE_WARNING, "exited");
                return line_add_percent(line, ROLE_STRONG,
                                        100 * (double) group->now * selection_sample_ns(selection) /
                                                (double) (threads->now_ns ?: 1));
        case CPU:
                return selection_add_cost(selection, line, ROLE_STRONG, group->use.kernel + group->use.user);
        case KERNEL:
                return line_add_percent(line, ROLE_KERNEL, kernel);
        case USER:
                return line_add_percent(line, ROLE_USER, user);
        case OFF:
                if (group->has_exited)
                        return line_add(line, ROLE_FAINT, "-");
                return line_add_percent(line, ROLE_FAINT,
                                        MAX(100 - (kernel + user) / share_lived(selection, process), 0.0));
        case BAR:
                return line_add_bar(line, column->width, parts, ELEMENTSOF(parts), BAR_REST);
        case HOST:
                return line_add(line, ROLE_PLAIN, profile_string(rows, process->host));
        case PID:
                return add_id(line, process->pid);
        case TID:
                return add_id(line, profile_thread(rows, group->thread)->tid);
        case PROCESSES:
                return line_add_count(line, ROLE_PLAIN, group->n_processes);
        case OWNER:
                return line_add(line, ROLE_PLAIN, user_name(threads, selection, process->uid));
        case NAME:
                add_branches(line, group, row->depth);
                return line_add(line, process->kernel_thread && shows_processes(selection) ? ROLE_KERNEL : ROLE_STRONG,
                                row->name);
        default:
                if (group->has_exited && !has_now(selection))
                        line_add(line, ROLE_FAINT, "[exited] ");
                return line_add(line, ROLE_PLAIN,
                                process->kernel_thread ? "[kernel thread]"
                                                       : profile_string(rows, process->title ?: process->cmdline ?: process_label(process)));
        }
}

static void threads_detail(void *state, const Selection *selection, const Row *row, Line *line) {
        const Profile *rows = selection->rows;
        const Process *process = profile_process(rows, ((Threads *) state)->groups.items[row->item].process);

        if (process->pid)
                line_format(line, ROLE_LABEL, "PID %" PRIu32 " ", process->pid);
        if (process->unit)
                line_format(line, ROLE_LABEL, "in %s ", profile_string(rows, process->unit));
        threads_cell(state, selection, row, &columns[COMMAND], line);
}

static RowTarget threads_subject(void *state, const Selection *selection, const Row *row) {
        const Profile *rows = selection->rows;
        const Group *group = &((Threads *) state)->groups.items[row->item];
        const Process *process = profile_process(rows, group->process);
        FocusTarget targets[GROUP_MAX] = {
                [GROUP_THREAD] = focus_target_thread(rows, group->thread),
                [GROUP_PROCESS] = focus_target_process(rows, group->process),
                [GROUP_PROGRAM] = { FILTER_PROCESS, 0, row->name },
                [GROUP_USER] = { FILTER_UID, process->uid, row->name },
                [GROUP_UNIT] = { FILTER_UNIT, 0, profile_string(rows, process->unit) },
                [GROUP_TREE] = { process->pid ? FILTER_TREE : FILTER_PROCESS, process->pid, row->name },
        };

        targets[selection->settings->grouping].host = shows_processes(selection) ? process->host : 0;
        return (RowTarget){ .target = targets[selection->settings->grouping] };
}

const View threads_view = {
        .title = "Threads",
        .summary = "who uses the CPUs: kernel time " BAR_KERNEL ", user time " BAR_USER
                   ", hidden or unselected work " BAR_OTHERS ", not running " BAR_REST,
        .columns = columns,
        .state_size = sizeof(Threads),
        .clear = threads_clear,
        .add = threads_add,
        .deinit = threads_deinit,
        .list = threads_list,
        .cell = threads_cell,
        .detail = threads_detail,
        .matches = threads_matches,
        .subject = threads_subject,
};
