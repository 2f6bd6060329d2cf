#include "client/top/keys.h"

#include <limits.h>
#include <wchar.h>

#include "client/top/seek.h"
#include "client/top/views/annotate.h"

#define F(n) (CODE_F0 + (n))
#define CONTROL(letter) ((letter) - '@')

/* After a change that gives the view other rows. */
static void restart_view(Viewer *viewer) {
        pane_rewind(viewer->pane);
        viewer->is_stale = true;
}

/* Whether the view has taken it. */
static bool viewer_act(Viewer *viewer, Action action) {
        const Pane *pane = viewer->pane;

        return pane->view->action && pane->view->action(pane->state, &viewer->selection, pane_row(pane), action);
}

static void viewer_narrow(Viewer *viewer, const FocusTarget *target) {
        Error error;
        int r = focus_narrow(&viewer->settings.focus, target, &error);

        if (r < 0)
                viewer_set_message(viewer, "%s", error.message);
        if (r <= 0)
                return;

        /* The filter and the search were for finding this row, and the other views have new rows now. */
        pattern_set(&viewer->settings.filter, "");
        pattern_set(&viewer->search, "");
        ARRAY_FOREACH(pane, &viewer->panes)
                if (pane != viewer->pane)
                        pane_rewind(pane);
        viewer->is_stale = true;
}

static void quit(Viewer *viewer, int unused) {
        viewer->is_done = true;
}

static void toggle_help(Viewer *viewer, int unused) {
        viewer_show(viewer, viewer->pane->view == &help_view ? viewer->numbered_pane->view : &help_view);
}

static void show_next(Viewer *viewer, int step) {
        int n = (int) n_numbered_views;

        viewer_show(viewer, views[(size_t) (((int) (viewer->numbered_pane - viewer->panes.items) + n + step) % n)]);
}

static void move(Viewer *viewer, int where) {
        pane_move(viewer->pane, &viewer->selection, where);
}

static void move_sideways(Viewer *viewer, int direction) {
        if (viewer->pane->page.shape == PAGE_GRAPH)
                move(viewer, direction < 0 ? MOVE_LEFT : MOVE_RIGHT);
        else if (!viewer_act(viewer, direction < 0 ? ACTION_LEFT : ACTION_RIGHT))
                seek_step(viewer, direction);
}

static void toggle_branch(Viewer *viewer, int unused) {
        viewer_act(viewer, ACTION_TOGGLE);
}

static void narrow(Viewer *viewer, int unused) {
        RowTarget subject = pane_subject(viewer->pane, &viewer->selection);

        if (viewer_act(viewer, ACTION_ENTER) || !subject.target.name)
                return;
        pane_point(viewer->pane, viewer->pane->cursor);
        viewer_narrow(viewer, &subject.target);
}

static void narrow_to(Viewer *viewer, int filter) {
        const Profile *rows = viewer->store.rows;
        RowTarget subject;

        if (!viewer_row_target(viewer, &subject))
                return;

        FocusTarget module = { FILTER_DSO, .name = row_store_module_name(&viewer->store, subject.symbol) };
        FocusTarget thread = focus_target_thread(rows, subject.thread);
        viewer_narrow(viewer, filter == FILTER_TID ? &thread : &module);
}

static void go_back(Viewer *viewer, int unused) {
        Settings *settings = &viewer->settings;

        pattern_set(&viewer->search, "");
        if (viewer->pane != viewer->numbered_pane)
                viewer_show(viewer, viewer->numbered_pane->view);
        else if (!pattern_is_empty(&settings->filter)) {
                pattern_set(&settings->filter, "");
                pane_rewind(viewer->pane);
        } else if (viewer_act(viewer, ACTION_BACK))
                return;
        else if (settings->focus.n > 0)
                focus_widen(&settings->focus);
        else if (!seek_present(viewer))
                settings->space = SPACE_BOTH;
        viewer->is_stale = true;
}

static void search_next(Viewer *viewer, int skip) {
        pattern_prepare(&viewer->search, &viewer->store);
        if (!pattern_is_empty(&viewer->search) &&
            !pane_search(viewer->pane, &viewer->selection, &viewer->search, (size_t) skip))
                viewer_set_message(viewer, "not found");
}

static void open_prompt(Viewer *viewer, int searches) {
        viewer->prompt = searches ? &viewer->search : &viewer->settings.filter;
        if (searches)
                pattern_set(&viewer->search, "");
}

/* Choosing the same column again reverses the order. */
static void pane_sort(Pane *pane, int column) {
        pane->page.reversed = column == pane->page.sort && !pane->page.reversed;
        pane->page.sort = column;
        pane_rewind(pane);
}

/* `step` is 1 or -1. */
static void sort_next(Viewer *viewer, int step) {
        Pane *pane = viewer->pane;
        const PageColumn *columns = pane->page.columns.items;
        size_t n = pane->page.columns.n, at = 0;

        for (size_t i = 0; i < n; i++)
                at = columns[i].id == pane->page.sort ? i : at;
        for (size_t i = 1; i < n; i++) {
                const PageColumn *column = &columns[(step > 0 ? at + i : at + n - i) % n];

                if (column->sortable) {
                        pane_sort(pane, column->id);
                        return;
                }
        }
}

static void sort_reverse(Viewer *viewer, int unused) {
        pane_sort(viewer->pane, viewer->pane->page.sort);
}

static void toggle_pause(Viewer *viewer, int unused) {
        viewer->paused = !(seek_present(viewer) | viewer->paused) && viewer->feed.is_live;
}

static void next_period(Viewer *viewer, int unused) {
        if (!viewer->moment.until_ns && !viewer->past.until_ns)
                viewer->settings.period = (viewer->settings.period + 1) % PERIOD_MAX;
        seek_present(viewer);
}

static void reset_total(Viewer *viewer, int unused) {
        for (StreamKind kind = 0; kind < STREAM_KINDS; kind++)
                viewer->feed.streams[kind].buffer.origin_ns = viewer->feed.streams[kind].buffer.latest.until_ns;
        seek_present(viewer);
        viewer->paused = false;
        viewer->settings.period = PERIOD_TOTAL;
}

static void compare(Viewer *viewer, int anew) {
        const Selection *selection = viewer_cpu_selection(viewer);

        if (anew || viewer->settings.baseline.slices.n == 0) {
                slice_buffer_extract(&viewer->settings.baseline, selection->buffer, selection->range);
                viewer->is_stale = true;
        }
        viewer_show(viewer, viewer->pane->view == &changes_view && !anew ? viewer->numbered_pane->view : &changes_view);
}

static void toggle_space(Viewer *viewer, int space) {
        viewer->settings.space = viewer->settings.space == (Space) space ? SPACE_BOTH : (Space) space;
        restart_view(viewer);
}

static void next_grouping(Viewer *viewer, int unused) {
        viewer->settings.grouping = (viewer->settings.grouping + 1) % GROUP_MAX;
        restart_view(viewer);
}

static void toggle_process_tree(Viewer *viewer, int unused) {
        viewer->settings.grouping = viewer->settings.grouping == GROUP_TREE ? GROUP_THREAD : GROUP_TREE;
        restart_view(viewer);
}

static void toggle_per_cpu(Viewer *viewer, int unused) {
        viewer->settings.per_cpu ^= true;
        viewer->pane->page.sort = 0;
        viewer->is_stale = true;
}

static void toggle_unfold(Viewer *viewer, int unused) {
        viewer->settings.unfold ^= true;
        restart_view(viewer);
}

static void toggle_fold_user(Viewer *viewer, int unused) {
        viewer->settings.fold_user ^= true;
        restart_view(viewer);
}

static void next_calls(Viewer *viewer, int unused) {
        viewer->settings.calls = (viewer->settings.calls + 1) % CALLS_MAX;
        restart_view(viewer);
}

static void show_call_tree(Viewer *viewer, int unused) {
        viewer_show(viewer, &flame_view);
        viewer->settings.calls = CALLS_CALLEES;
        restart_view(viewer);
}

/* F7 to F9 and k stay free: in htop they renice and kill. */
const Key keys[] = {
        { { '?', 'h', F(1) }, "F1 h ?", "This help", toggle_help, .hint = "? help" },
        { { 'q', F(10), CONTROL('C') }, "F10 q", "Quit", quit, .hint = "q quit" },
        { { CODE_TAB }, "Tab 1 2 …", "The next view, or a view by its number", show_next, 1 },
        { { CODE_BACK_TAB }, .run = show_next, -1 },
        { { CODE_UP }, "Arrows", "Move; also PgUp, PgDn, Home, End, the wheel and a click", move, MOVE_UP },
        { { CODE_DOWN }, .run = move, MOVE_DOWN },
        { { CODE_LEFT }, .run = move_sideways, -1 },
        { { CODE_RIGHT }, .run = move_sideways, 1 },
        { { CODE_PAGE_UP }, .run = move, MOVE_PAGE_UP },
        { { CODE_PAGE_DOWN }, .run = move, MOVE_PAGE_DOWN },
        { { CODE_HOME }, .run = move, MOVE_HOME },
        { { CODE_END }, .run = move, MOVE_END },

        { { 'g' }, "g", "Group by thread, process, program, user or unit", next_grouping, 0, &threads_view, "g group" },
        { { F(5), 'T' },
          "F5 T",
          "Process tree, with each one's descendants counted in",
          toggle_process_tree,
          0,
          &threads_view,
          "F5 tree" },
        { { 'c' }, "c", "A column for each CPU", toggle_per_cpu, 0, &symbols_view, "c CPUs" },
        { { 'f' }, "f", "Fold user code into one row for each process", toggle_fold_user, 0, &symbols_view, "f fold" },
        { { F(5), 'T' },
          "F5 T",
          "Flame graph, tree of callees, or tree of callers",
          next_calls,
          0,
          &flame_view,
          "F5 tree" },
        { { ' ' }, "Space", "Open or close a branch of the tree; so do Right and Left", toggle_branch, 0, &flame_view },
        { { ' ' },
          "Space",
          "Also show rest: condition variables, joins and parked threads",
          toggle_branch,
          0,
          &locks_view },
        { { 's' }, "s", "Show or hide the source", annotate_toggle_source, 0, &annotate_view, "s source" },

        { { CODE_ENTER },
          "Enter",
          "Narrow all views to this row; in the flame graph, zoom in too",
          narrow,
          .hint = "Enter narrow" },
        { { CODE_ESCAPE, CODE_BACKSPACE },
          "Esc",
          "Go back: undo the filter, the last narrowing, or the move in time",
          go_back,
          .hint = "Esc back" },
        { { 'a' }, "a", "Annotate this row's function: its instructions and source", annotate_open },
        { { 'd' }, "d", "Narrow to this row's module", narrow_to, FILTER_DSO },
        { { 't' }, "t", "Narrow to this row's hottest thread", narrow_to, FILTER_TID },
        { { 'u' }, "u", "Unfold start-up code, interpreters and unnamed leaves", toggle_unfold },
        { { 'w' }, "w", "Span: the last interval, the rolling window, or the total", next_period, .hint = "w span" },
        { { '/', F(3) }, "F3 /", "Search", open_prompt, true, .hint = "/ search" },
        { { 'n' }, "n", "The next match; while typing, F3", search_next, 1 },
        { { '\\', F(4) }, "F4 \\", "Filter: show only the rows that match", open_prompt, false, .hint = "\\ filter" },
        { { 'K' },
          "K U",
          "Only samples in the kernel, or only in user code",
          toggle_space,
          SPACE_KERNEL,
          .hint = "K kernel" },
        { { 'U' }, .run = toggle_space, SPACE_USER },
        { { F(6), '>' }, "F6 > <", "Sort by the next or the previous column", sort_next, 1, .hint = "F6 sort" },
        { { '<' }, .run = sort_next, -1 },
        { { 'I' }, "I", "Reverse the order", sort_reverse },
        { { 'Z', 'p' }, "Z p", "Pause, or go on", toggle_pause, .hint = "Z pause" },
        { { 'r' }, "r", "Reset the total, and show it", reset_total },
        { { '[' },
          "[ ]",
          "Earlier or later on the time strip; in a table, Left and Right too",
          seek_step,
          -1,
          .hint = "[ earlier" },
        { { ']' }, .run = seek_step, 1 },
        { { '{' }, "{ }", "A whole strip earlier or later, through history", seek_page, -1 },
        { { '}' }, .run = seek_page, 1 },
        { { '-' }, "- +", "More or less time on the strip, up to a week", seek_zoom, -1 },
        { { '+', '=' }, .run = seek_zoom, 1 },
        { { 'b' },
          "b",
          "Show what has changed since the baseline; the first time, take it",
          compare,
          false,
          .hint = "b baseline" },
        { { 'B' }, "B", "Take the span on show as the new baseline", compare, true },
        { { F(5), 'T' }, .run = show_call_tree },
        {},
};

/* Returns false for a key that does not edit text. */
static bool text_edit(char text[static PATTERN_MAX_BYTES], int code) {
        size_t n = strlen(text);

        if (code == CODE_ESCAPE || code == CONTROL('U'))
                n = 0;
        else if (code == CODE_BACKSPACE)
                while (n > 0 && (text[--n] & 0xc0) == 0x80)
                        ;
        else if (code < ' ' || code >= CODE_UP)
                return false;
        else if (n + MB_LEN_MAX < PATTERN_MAX_BYTES)
                n += (size_t) MAX((ssize_t) wcrtomb(text + n, code, &(mbstate_t){}), 0);
        text[n] = 0;
        return true;
}

static bool prompt_press(Viewer *viewer, int code) {
        Pattern *pattern = viewer->prompt, edited = *pattern;
        bool searches = pattern == &viewer->search;

        if (code == F(3) && searches) {
                search_next(viewer, 1);
                return true;
        }
        if (code == CODE_ENTER || code == CODE_ESCAPE)
                viewer->prompt = NULL;
        if (!text_edit(edited.text, code))
                return code == CODE_ENTER;

        pattern_set(pattern, edited.text);
        if (searches)
                search_next(viewer, 0);
        else
                restart_view(viewer);
        return true;
}

void keys_press(Viewer *viewer, int code) {
        viewer->message[0] = 0;
        if (viewer->prompt && prompt_press(viewer, code))
                return;
        if (code >= '1' && code < '1' + (int) n_numbered_views) {
                viewer_show(viewer, views[(size_t) (code - '1')]);
                return;
        }
        for (const Key *key = keys; key->run; key++)
                for (size_t i = 0; i < ELEMENTSOF(key->codes) && key->codes[i]; i++)
                        if (key->codes[i] == code && (!key->view || key->view == viewer->pane->view)) {
                                key->run(viewer, key->argument);
                                return;
                        }
}

void keys_click(Viewer *viewer, const Canvas *canvas, int x, int y) {
        Pane *pane = viewer->pane;

        ARRAY_FOREACH(area, &canvas->click_areas) {
                if (area->y != y || x < area->x || x >= area->x + area->width)
                        continue;
                viewer->prompt = NULL;
                switch (area->kind) {
                case CLICK_KEY:
                        return keys_press(viewer, (int) area->value);
                case CLICK_COLUMN:
                        return pane_sort(pane, (int) area->value);
                case CLICK_MOMENT:
                        return seek_to(viewer, area->value);
                case CLICK_ROW:
                        /* The second click on a row is Enter. */
                        if (pane->follows && pane->cursor == area->value)
                                return keys_press(viewer, CODE_ENTER);
                        return pane_point(pane, area->value);
                }
        }
}
