#include "client/top/viewer.h"

#include <stdarg.h>

/* Sums keep a trace of the samples that have left. When those outnumber the rest, it pays to make the sums anew. */
#define LEFT_SAMPLES_SLACK 10000

static void viewer_make_panes(Viewer *viewer) {
        for (size_t i = 0; i < n_views; i++)
                pane_init(array_reach(&viewer->panes, i), views[i]);
        viewer->pane = viewer->behind = viewer->panes.items;
        viewer->is_stale = true;
}

static void viewer_drop_panes(Viewer *viewer) {
        ARRAY_FOREACH(pane, &viewer->panes)
                pane_deinit(pane);
        array_deinit(&viewer->panes);
}

void viewer_init(Viewer *viewer, const Dictionary *dictionary, const Endpoint *endpoint, const Source *source,
                 uint64_t interval_ns) {
        viewer->settings.is_partial = query_narrows(&source->query);
        viewer->max_bytes = VIEWER_MAX_BYTES;
        viewer->settings.is_local = !source->input && !endpoint->host;
        viewer->feed = (Feed){ endpoint, source, &viewer->catalog, interval_ns };
        catalog_init(&viewer->catalog, dictionary);
        viewer_make_panes(viewer);
}

void viewer_deinit(Viewer *viewer) {
        viewer_drop_panes(viewer);
        scene_deinit(&viewer->scene);
        scene_deinit(&viewer->cpu_scene);
        feed_deinit(&viewer->feed);
        catalog_deinit(&viewer->catalog);

        pattern_deinit(&viewer->search);
        pattern_deinit(&viewer->settings.filter);
        focus_deinit(&viewer->settings.focus);
        reel_deinit(&viewer->settings.baseline);
}

static const Stream *cpu_stream(const Viewer *viewer) {
        return &viewer->feed.streams[viewer->past.until_ns ? STREAM_PAST : STREAM_MAIN];
}

const Stream *viewer_stream(const Viewer *viewer) {
        return viewer->feed.streams[STREAM_VIEW].method ? &viewer->feed.streams[STREAM_VIEW] : cpu_stream(viewer);
}

const Scene *viewer_overview(const Viewer *viewer) {
        return viewer->cpu_scene.reel ? &viewer->cpu_scene : &viewer->scene;
}

TimeRange viewer_extent(const Viewer *viewer) {
        const Reel *reel = &cpu_stream(viewer)->reel;
        TimeRange window = reel->shown;

        /* A window that is not yet full takes the same room, so that the strip has one scale. */
        if (reel->window_ns)
                window.since_ns = window.until_ns - MIN(reel->window_ns, window.until_ns);
        return viewer->past.until_ns ? viewer->past : window;
}

static TimeRange viewer_range(const Viewer *viewer, const Reel *reel) {
        if (!viewer->moment.until_ns)
                return reel_range(reel, viewer->settings.period);

        /* Beyond the window, slices may still come or go. */
        TimeRange held = reel_range(reel, PERIOD_WINDOW);
        return (TimeRange){ MAX(viewer->moment.since_ns, held.since_ns), MIN(viewer->moment.until_ns, held.until_ns) };
}

static void viewer_start_scenes(Viewer *viewer) {
        const View *view = viewer->pane->view;

        pane_clear(viewer->pane);
        scene_deinit(&viewer->scene);
        scene_deinit(&viewer->cpu_scene);
        scene_init(&viewer->scene, &viewer->catalog, &viewer->settings, &viewer_stream(viewer)->reel, view->event);
        viewer->cpu_scene = (Scene){};
        if (view->event || &viewer_stream(viewer)->reel != &cpu_stream(viewer)->reel)
                scene_init(&viewer->cpu_scene, &viewer->catalog, &viewer->settings, &cpu_stream(viewer)->reel, NULL);
}

static void viewer_keep_small(Viewer *viewer) {
        size_t size = catalog_size_bytes(&viewer->catalog), shown = (size_t) (viewer->behind - viewer->panes.items);

        for (StreamKind kind = 0; kind < STREAM_KINDS; kind++)
                size += reel_size_bytes(&viewer->feed.streams[kind].reel);
        /* A window that is this large by itself must not be asked for over and over. */
        if (!viewer->feed.is_live || size < viewer->max_bytes ||
            reel_range(&viewer->feed.streams[STREAM_MAIN].reel, PERIOD_WINDOW).since_ns <
                    viewer->feed.streams[STREAM_MAIN].reel.began_ns)
                return;

        feed_restart(&viewer->feed);
        viewer_drop_panes(viewer);
        reel_deinit(&viewer->settings.baseline);
        catalog_deinit(&viewer->catalog);
        catalog_init(&viewer->catalog, viewer->catalog.dictionary);
        viewer->search.verdicts.n = viewer->settings.filter.verdicts.n = 0;
        viewer->past = viewer->moment = (TimeRange){};
        viewer_make_panes(viewer);
        viewer_start_scenes(viewer);
        viewer_show(viewer, views[shown]);
        viewer_say(viewer, "The viewer held %zu MiB, its limit, so the total starts again here.", size / MIB);
}

void viewer_sync(Viewer *viewer) {
        Scene *scene = &viewer->scene;
        unsigned generation = 0;

        viewer_keep_small(viewer);
        for (StreamKind kind = 0; kind < STREAM_KINDS; kind++) {
                Reel *reel = &viewer->feed.streams[kind].reel;

                reel_pause(reel, reel->window_ns && reel->n_messages && (viewer->paused || viewer->moment.until_ns));
                generation += reel->generation;
        }
        pattern_prepare(&viewer->settings.filter, &viewer->catalog);
        pattern_prepare(&viewer->search, &viewer->catalog);

        if (viewer->is_stale || generation != viewer->generation || scene->reel != &viewer_stream(viewer)->reel ||
            scene->n_left > 2 * (scene->n_entered - scene->n_left) + LEFT_SAMPLES_SLACK)
                viewer_start_scenes(viewer);
        viewer->is_stale = false;
        viewer->generation = generation;

        scene_move(scene, viewer_range(viewer, scene->reel), pane_add, viewer->pane);
        if (viewer->cpu_scene.reel)
                scene_move(&viewer->cpu_scene, viewer_range(viewer, viewer->cpu_scene.reel), NULL, NULL);
        for (StreamKind kind = 0; kind < STREAM_KINDS; kind++)
                reel_expire(&viewer->feed.streams[kind].reel);
}

void viewer_say(Viewer *viewer, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(viewer->message, sizeof(viewer->message), format, arguments);
        va_end(arguments);
}

static void viewer_start_trace(Viewer *viewer) {
        const char *trace = viewer->pane->view->trace;
        Packer params = {};

        feed_stop(&viewer->feed, STREAM_VIEW);
        if (!trace || viewer->feed.source->input)
                return;
        feed_begin_params(&viewer->feed, &params);
        pack_bool(pack_key(&params, trace), true);
        pack_bool(pack_key(&params, "past"), true);
        feed_start(&viewer->feed, STREAM_VIEW, "trace", &params);
}

void viewer_show(Viewer *viewer, const View *view) {
        size_t index = view_index(view);

        if (view == viewer->pane->view)
                return;
        if (!viewer->scene.reel)
                viewer_start_scenes(viewer);
        pane_clear(viewer->pane);
        pattern_set(&viewer->search, "");
        viewer->pane = &viewer->panes.items[index];
        if (index < n_numbered_views)
                viewer->behind = viewer->pane;
        viewer->is_stale = true;
        viewer_start_trace(viewer);
}

bool viewer_gesture(Viewer *viewer, Gesture gesture) {
        const Pane *pane = viewer->pane;

        return pane->view->gesture && pane->view->gesture(pane->state, &viewer->scene, pane_row(pane), gesture);
}

typedef struct Census {
        FocusMatcher matcher;
        Table threads, symbols; /* id → samples */
} Census;

static void census_add(void *userdata, const Scene *scene, const Sample *sample) {
        Census *census = userdata;

        if (!focus_matcher_takes(&census->matcher, sample))
                return;
        *(uint64_t *) table_put(&census->threads, &sample->thread) += sample->count;
        *(uint64_t *) table_put(&census->symbols, &(SymbolId){ catalog_leaf(scene->catalog, sample) }) += sample->count;
}

/* Empties the table. */
static uint32_t census_winner(Table *counts) {
        const uint64_t *most = NULL;

        TABLE_FOREACH(uint64_t, count, counts)
                most = !most || *count > *most ? count : most;

        uint32_t id = most ? *(const uint32_t *) table_key(counts, most) : 0;
        table_deinit(counts);
        return id;
}

bool viewer_subject(Viewer *viewer, Subject *ret) {
        _cleanup_(focus_deinit) Focus focus = {};
        Census census = { .threads = TABLE_INIT(ThreadId, uint64_t), .symbols = TABLE_INIT(SymbolId, uint64_t) };
        const Pane *pane = viewer->pane;
        Error error;

        if (!pane_row(pane) || !pane->view->subject ||
            !pane->view->subject(pane->state, &viewer->scene, pane_row(pane), ret) ||
            focus_narrow(&focus, &ret->target, &error) < 0)
                return false;

        focus_matcher_init(&census.matcher, &focus, viewer->catalog.rows);
        scene_visit(&viewer->scene, census_add, &census);
        focus_matcher_deinit(&census.matcher);

        ThreadId thread = census_winner(&census.threads);
        SymbolId symbol = census_winner(&census.symbols);
        ret->thread = ret->thread ?: thread;
        ret->symbol = ret->symbol ?: symbol;
        return true;
}

void viewer_narrow(Viewer *viewer, const Target *target) {
        Error error;
        int r = focus_narrow(&viewer->settings.focus, target, &error);

        if (r < 0)
                viewer_say(viewer, "%s", error.message);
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

void viewer_set_filter(Viewer *viewer, const char *text) {
        pattern_set(&viewer->settings.filter, text);
        pane_rewind(viewer->pane);
        viewer->is_stale = true;
}

bool viewer_is_collecting(const Viewer *viewer) {
        const Stream *stream = viewer_stream(viewer);
        const Reel *reel = &stream->reel;

        if (!stream->method || stream->refusal.message[0])
                return false;
        if (!reel->window_ns)
                return reel->n_messages == 0;
        if (viewer->settings.period == PERIOD_TOTAL && reel->latest.until_ns <= reel->origin_ns)
                return true;

        uint64_t covered_ns = 0;
        ARRAY_FOREACH(slice, &reel->slices)
                covered_ns += slice->span.covered_ns;
        return reel->n_messages < 2 && covered_ns < MIN(viewer->feed.interval_ns, reel->window_ns);
}
