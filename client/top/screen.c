#include "client/top/screen.h"

#include "client/top/header.h"
#include "client/top/keys.h"
#include "client/top/listing.h"

static void draw_tabs(const Viewer *viewer, int width, Canvas *canvas) {
        Line *line = lines_add(&canvas->lines);
        int needed = 0;

        for (size_t i = 0; i < n_views; i++)
                if (i < n_numbered_views || views[i] == viewer->pane->view)
                        needed += (int) strlen(views[i]->title) + (i < n_numbered_views ? 4 : 2);
        for (size_t i = 0; i < n_views; i++) {
                bool is_shown = views[i] == viewer->pane->view;
                int x = line->width;

                if (i < n_numbered_views) {
                        line_format(line, is_shown ? ROLE_CURSOR : ROLE_LABEL, " %zu ", i + 1);
                        if (is_shown || needed <= width)
                                line_format(line, is_shown ? ROLE_CURSOR : ROLE_PLAIN, "%s ", views[i]->title);
                        canvas_mark(canvas, CLICK_KEY, '1' + i, x, line->width - x);
                } else if (is_shown)
                        line_format(line, ROLE_CURSOR, " %s ", views[i]->title);
        }
}

static void draw_selection(const Viewer *viewer, int width, Canvas *canvas) {
        _cleanup_(line_deinit) Line words = {};
        const Settings *settings = &viewer->settings;
        const char *label = width >= 60 ? "Selection: " : "› ";

        focus_describe(&settings->focus, &viewer->feed.source->query, &words);
        if (settings->space != SPACE_BOTH)
                line_format(&words, ROLE_STRONG, "%s%s only", words.width ? ", " : "",
                            settings->space == SPACE_KERNEL ? "kernel" : "user code");
        if (!pattern_is_empty(&settings->filter))
                line_format(&words, ROLE_STRONG, "%sfilter \"%s\"", words.width ? ", " : "", settings->filter.text);
        if (words.width == 0)
                return;

        Line *line = lines_add(&canvas->lines);
        line_add(line, ROLE_LABEL, label);
        /* The latest step matters most. */
        if (words.width > width - line->width) {
                line_add(line, ROLE_FAINT, "…");
                line_keep_end(&words, width - line->width);
        }
        line_append(line, &words);
}

static void draw_hints(const Viewer *viewer, int width, Line *line, Canvas *canvas) {
        _cleanup_(array_cleanup) ARRAY(const Key *) shown = {};
        int room = width - line->width;

        for (const Key *key = keys; key->run; key++)
                if (key->hint && (!key->view || key->view == viewer->pane->view)) {
                        if ((int) strlen(key->hint) + 2 > room)
                                break;
                        room -= (int) strlen(key->hint) + 2;
                        array_push(&shown, key);
                }

        /* From the right, so that the first ones stay in place as the rest come and go. */
        line_pad(line, line->width + room);
        for (size_t i = shown.n; i-- > 0;) {
                const char *hint = shown.items[i]->hint;
                int n_key = (int) strcspn(hint, " ");

                canvas_mark(canvas, CLICK_KEY, (uint64_t) shown.items[i]->codes[0], line->width + 2,
                            (int) strlen(hint));
                line_format(line, ROLE_LABEL, "  %.*s", n_key, hint);
                line_add(line, ROLE_FAINT, hint + n_key);
        }
}

static void draw_last_line(const Viewer *viewer, int width, Canvas *canvas) {
        Line *line = lines_add(&canvas->lines);

        if (viewer->prompt) {
                bool searches = viewer->prompt == &viewer->search;

                line_add(line, ROLE_LABEL, searches ? "Search: " : "Filter: ");
                line_add(line, ROLE_STRONG, viewer->prompt->text);
                line_add(line, ROLE_CURSOR, " ");
                line_keep_end(line, width);
                line_format(line, ROLE_WARNING, " %s", viewer->message);
                line_format(line, ROLE_FAINT, "  %sEnter done  Esc cancel", searches ? "F3 next  " : "");
        } else if (viewer->message[0])
                line_add(line, ROLE_WARNING, viewer->message);
        else {
                listing_summarize(viewer->pane, &viewer->selection, line);
                draw_hints(viewer, width, line, canvas);
        }
}

static const char *why_empty(const Viewer *viewer) {
        const Settings *settings = &viewer->settings;

        if (viewer_is_collecting(viewer))
                return "";
        if (!pattern_is_empty(&settings->filter))
                return "No row matches the filter.";
        if (settings->focus.n > 0 || settings->space != SPACE_BOTH || settings->is_partial)
                return "No sample in this span matches the selection.";
        if (viewer->selection.hidden)
                return "None of your own processes ran in this span.";
        return viewer->selection.idle ? "The CPUs were idle in this span." : "There are no samples in this span.";
}

void screen_compose(Viewer *viewer, int width, int height, Canvas *canvas) {
        Lines *lines = &canvas->lines;

        viewer_sync(viewer);
        canvas_deinit(canvas);
        if (viewer->pane->view != &help_view)
                header_draw(viewer, width, height, canvas);
        if (height)
                draw_tabs(viewer, width, canvas);
        draw_selection(viewer, height ? width : INT16_MAX, canvas);
        if (!height)
                lines_add(lines);

        pane_list(viewer->pane, &viewer->selection, width, height ? MAX(height - (int) lines->n - 1, 1) : 0);
        listing_draw(viewer->pane, &viewer->selection, &viewer->search, why_empty(viewer), canvas);
        if (!height) {
                listing_summarize(viewer->pane, &viewer->selection, lines_add(lines));
                return;
        }
        draw_last_line(viewer, width, canvas);
        ARRAY_FOREACH(line, lines)
                line_cut(line, width);
}
