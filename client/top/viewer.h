/* The state of `cpuprof top`, and all that can be done to it. Keys call these functions, and screen.c draws the result.
 * Only terminal.c, input.c and palette.c know of curses. */
#pragma once

#include "client/top/feed.h"
#include "client/top/headline.h"
#include "client/top/pane.h"

/* Beyond this the viewer drops all that it has, and starts again from the daemon's window. */
#define VIEWER_MAX_BYTES (256 * MIB)

typedef struct Viewer {
        Settings settings;
        Error dictionary_problem;
        RowStore store;
        Feed feed;
        size_t max_bytes;

        ARRAY(Pane) panes; /* in the order of the views */
        Pane *pane;
        Pane *numbered_pane; /* the numbered view that Esc returns to */

        Selection selection;     /* the view's */
        Selection cpu_selection; /* the header's, while the view shows something else than CPU samples */
        Headline headline;
        unsigned generation; /* of the buffers, when the selections were made */
        bool is_stale;       /* the selection or a setting has changed, so the sums must be made anew */

        TimeRange past;   /* what the strip spans while it is in history; else all zeroes */
        TimeRange moment; /* the place on the strip; all zeroes for none */
        bool paused;      /* by the user; a moment holds the strip still too */

        Pattern *prompt; /* the one that is being typed: the search, the filter, or NULL */
        Pattern search;
        char message[512]; /* shown until the next key */
        bool is_done;
} Viewer;

/* `viewer` starts as zeroes, but for its settings and the dictionary's problem. Its feed is then ready for feed_open().
 */
void viewer_init(Viewer *viewer, const Dictionary *dictionary, const Endpoint *endpoint, const Source *source,
                 uint64_t interval_ns);
void viewer_deinit(Viewer *viewer);
/* Brings the selections and the view's sums up to date with the feed and the settings. */
void viewer_sync(Viewer *viewer);

/* The selection of the CPU samples. */
const Selection *viewer_cpu_selection(const Viewer *viewer);
/* The stream that the view on show waits for. */
const Stream *viewer_stream(const Viewer *viewer);
/* Whether that stream has yet to bring a whole interval. */
bool viewer_is_collecting(const Viewer *viewer);
/* What the strip spans. */
TimeRange viewer_extent(const Viewer *viewer);

#define viewer_set_message(viewer, ...) ((void) snprintf((viewer)->message, sizeof((viewer)->message), __VA_ARGS__))
void viewer_show(Viewer *viewer, const View *view);
/* What the cursor is on, with its hottest thread and function filled in. */
bool viewer_row_target(Viewer *viewer, RowTarget *ret);
