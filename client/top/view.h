/* A view turns a selection into a page. It knows nothing of terminals. Adding one is a file in views/ and a row in
 * view.c; its keys are rows in keys.c. Only `title`, `columns`, `list` and `cell` are required. */
#pragma once

#include "client/top/page.h"
#include "client/top/selection.h"

/* What the user can do to a row, beyond moving the cursor. */
typedef enum Action {
        ACTION_ENTER,
        ACTION_BACK,
        ACTION_LEFT,
        ACTION_RIGHT,
        ACTION_TOGGLE,
} Action;

/* What a row stands for: nothing, if the target has no name. The viewer takes the hottest thread and module of the
 * target's samples if these are 0. */
typedef struct RowTarget {
        FocusTarget target;
        SymbolId symbol;
        ThreadId thread;
} RowTarget;

/* `state` is the view's own `state_size` bytes. They start as zeroes, and stay while other views are shown. */
typedef struct View {
        const char *title, *summary;
        const PageColumn
                *columns; /* up to one with no width; --sort takes their titles. `list` may add others instead */
        size_t state_size;

        /* The one that it shows; NULL for the first. Any other is memory, or one of waits, which the daemon traces
         * meanwhile. */
        const char *event;

        /* Sums are kept in `state`: `clear` frees them and makes them ready, and `add` is a SampleVisitor. A view may
         * instead look at the whole selection in `list`. */
        void (*clear)(void *state);
        SampleVisitor add;
        bool adds_all_events;
        void (*deinit)(void *state); /* after a last `clear` */

        void (*list)(void *state, const Selection *selection, Page *page);
        /* The text of one cell. What is wider than the column is wrapped or cut. */
        void (*cell)(void *state, const Selection *selection, const Row *row, const PageColumn *column, Line *line);
        void (*detail)(void *state, const Selection *selection, const Row *row, Line *line);

        /* Whether a search finds the row, if its name is not enough. */
        bool (*matches)(void *state, const Selection *selection, const Row *row, const Pattern *pattern);
        RowTarget (*subject)(void *state, const Selection *selection, const Row *row);
        /* Returns false to let the viewer take its default action too. `row` is NULL on an empty page. */
        bool (*action)(void *state, const Selection *selection, const Row *row, Action action);
} View;

extern const View threads_view, symbols_view, kernel_view, stacks_view, flame_view, locks_view, waits_view, memory_view,
        changes_view, annotate_view, help_view;

/* The numbered views come first. The others are opened by a key, and Esc leaves them. */
extern const View *const views[];
extern const size_t n_views, n_numbered_views;

/* A numbered view, by title or number; or NULL. */
const View *view_find(const char *name);
/* The id of the sortable column with this title, in any case and with or without "%"; or -1. */
int view_find_column(const View *view, const char *title);

/* History forgets the numbers of threads, and later of processes. The name is then used. */
FocusTarget focus_target_thread(const Profile *rows, ThreadId id);
FocusTarget focus_target_process(const Profile *rows, ProcessId id);

/* For views whose rows are functions. */
RowTarget row_target_symbol(const Selection *selection, SymbolId symbol);
void detail_of_symbol(const Selection *selection, SymbolId symbol, Line *line);
