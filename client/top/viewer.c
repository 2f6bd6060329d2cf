#include "client/top/viewer.h"

/* Sums keep entries for the samples that have left. When those outnumber the rest, it pays to make the sums anew. */
#define LEFT_SAMPLES_SLACK 10000

static void viewer_make_panes(Viewer *viewer) {
        for (size_t i = 0; i < n_views; i++)
                pane_init(array_reach(&viewer->panes, i), views[i]);
        viewer->pane = viewer->numbered_pane = viewer->panes.items;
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
        viewer->settings.is_local = !source_is_stored(source) && !endpoint->host;
        viewer->feed = (Feed){ endpoint, source, &viewer->store, interval_ns };
        row_store_init(&viewer->store, dictionary);
        viewer_make_panes(viewer);
}

void viewer_deinit(Viewer *viewer) {
        headline_deinit(&viewer->headline);
        viewer_drop_panes(viewer);
        selection_deinit(&viewer->selection);
        selection_deinit(&viewer->cpu_selection);
        feed_deinit(&viewer->feed);
        row_store_deinit(&viewer->store);

        pattern_deinit(&viewer->search);
        pattern_deinit(&viewer->settings.filter);
        focus_deinit(&viewer->settings.focus);
        slice_buffer_deinit(&viewer->settings.baseline);
}

static const Stream *cpu_stream(const Viewer *viewer) {
        return &viewer->feed.streams[viewer->past.until_ns ? STREAM_PAST : STREAM_MAIN];
}

const Stream *viewer_stream(const Viewer *viewer) {
        return viewer->feed.streams[STREAM_VIEW].method ? &viewer->feed.streams[STREAM_VIEW] : cpu_stream(viewer);
}

const Selection *viewer_cpu_selection(const Viewer *viewer) {
        return viewer->cpu_selection.buffer ? &viewer->cpu_selection : &viewer->selection;
}

TimeRange viewer_extent(const Viewer *viewer) {
        const SliceBuffer *buffer = &cpu_stream(viewer)->buffer;
        TimeRange window = buffer->shown;

        /* A window that is not yet full takes the same room, so that the strip has one scale. */
        if (buffer->window_ns)
                window.since_ns = window.until_ns - MIN(buffer->window_ns, window.until_ns);
        return viewer->past.until_ns ? viewer->past : window;
}

static TimeRange viewer_range(const Viewer *viewer, const SliceBuffer *buffer) {
        /* Memory was asked for at that moment. */
        if (!viewer->moment.until_ns ||
            (viewer->pane->view == &memory_view && buffer == &viewer->feed.streams[STREAM_VIEW].buffer))
                return slice_buffer_range(buffer, viewer->settings.period);

        /* Beyond the window, slices may still come or go. */
        TimeRange held = slice_buffer_range(buffer, PERIOD_WINDOW);
        return (TimeRange){ MAX(viewer->moment.since_ns, held.since_ns), MIN(viewer->moment.until_ns, held.until_ns) };
}

static void viewer_start_selections(Viewer *viewer) {
        const View *view = viewer->pane->view;

        pane_clear(viewer->pane);
        selection_deinit(&viewer->selection);
        selection_deinit(&viewer->cpu_selection);
        selection_init(&viewer->selection, &viewer->store, &viewer->settings, &viewer_stream(viewer)->buffer,
                       view->event);
        viewer->cpu_selection = (Selection){};
        if (view->event || &viewer_stream(viewer)->buffer != &cpu_stream(viewer)->buffer)
                selection_init(&viewer->cpu_selection, &viewer->store, &viewer->settings, &cpu_stream(viewer)->buffer,
                               NULL);
}

static void viewer_enforce_limit(Viewer *viewer) {
        size_t size = row_store_size_bytes(&viewer->store);
        const View *shown = viewer->numbered_pane->view;

        for (StreamKind kind = 0; kind < STREAM_KINDS; kind++)
                size += slice_buffer_size_bytes(&viewer->feed.streams[kind].buffer);
        /* A window that is this large by itself must not be asked for over and over. */
        if (!viewer->feed.is_live || size < viewer->max_bytes ||
            slice_buffer_range(&viewer->feed.streams[STREAM_MAIN].buffer, PERIOD_WINDOW).since_ns <
                    viewer->feed.streams[STREAM_MAIN].buffer.began_ns)
                return;

        feed_restart(&viewer->feed);
        viewer_drop_panes(viewer);
        slice_buffer_deinit(&viewer->settings.baseline);
        row_store_deinit(&viewer->store);
        row_store_init(&viewer->store, viewer->store.dictionary);
        viewer->search.symbol_matches.n = viewer->settings.filter.symbol_matches.n = 0;
        viewer->past = viewer->moment = (TimeRange){};
        viewer_make_panes(viewer);
        viewer_show(viewer, shown);
        viewer_set_message(viewer, "The viewer held %zu MiB, its limit, so the total starts again here.", size / MIB);
}

static void viewer_follow_memory(Viewer *viewer) {
        if (viewer->pane->view == &memory_view)
                feed_follow_memory(&viewer->feed, viewer->moment.until_ns ? viewer->moment : viewer->past,
                                   !viewer->paused);
}

void viewer_sync(Viewer *viewer) {
        Selection *selection = &viewer->selection;
        unsigned generation = 0;

        viewer_enforce_limit(viewer);
        viewer_follow_memory(viewer);
        for (StreamKind kind = 0; kind < STREAM_KINDS; kind++) {
                SliceBuffer *buffer = &viewer->feed.streams[kind].buffer;

                slice_buffer_pause(buffer, buffer->window_ns && buffer->n_messages &&
                                                   (viewer->paused || viewer->moment.until_ns));
                generation += buffer->generation;
        }
        pattern_prepare(&viewer->settings.filter, &viewer->store);
        pattern_prepare(&viewer->search, &viewer->store);

        if (viewer->is_stale || generation != viewer->generation ||
            selection->buffer != &viewer_stream(viewer)->buffer ||
            selection->n_left > 2 * (selection->n_entered - selection->n_left) + LEFT_SAMPLES_SLACK)
                viewer_start_selections(viewer);
        viewer->is_stale = false;
        viewer->generation = generation;

        selection_move(selection, viewer_range(viewer, selection->buffer), pane_add, viewer->pane);
        if (viewer->cpu_selection.buffer)
                selection_move(&viewer->cpu_selection, viewer_range(viewer, viewer->cpu_selection.buffer), NULL, NULL);
        headline_update(&viewer->headline, viewer_cpu_selection(viewer), &viewer->feed.source->query);
        for (StreamKind kind = 0; kind < STREAM_KINDS; kind++)
                slice_buffer_expire(&viewer->feed.streams[kind].buffer);
}

void viewer_show(Viewer *viewer, const View *view) {

        if (view == viewer->pane->view)
                return;
        pane_clear(viewer->pane);
        pattern_set(&viewer->search, "");
        ARRAY_FOREACH(pane, &viewer->panes)
                if (pane->view == view)
                        viewer->pane = pane;
        if (viewer->pane < viewer->panes.items + n_numbered_views)
                viewer->numbered_pane = viewer->pane;
        viewer->is_stale = true;
        feed_trace(&viewer->feed, view == &memory_view ? NULL : view->event);
        viewer_follow_memory(viewer);
}

typedef struct HottestSearch {
        FocusMatcher matcher;
        Table threads, symbols; /* id → samples */
} HottestSearch;

static void hottest_add(void *userdata, const Selection *selection, const Sample *sample) {
        HottestSearch *search = userdata;

        if (sample->event != selection->event || !focus_matcher_takes(&search->matcher, sample))
                return;
        *(uint64_t *) table_put(&search->threads, &sample->thread) += sample->count;
        *(uint64_t *) table_put(&search->symbols, &(SymbolId){ row_store_leaf(selection->store, sample) }) +=
                sample->count;
}

/* Empties the table. */
static uint32_t take_most_frequent(Table *counts) {
        const uint64_t *most = NULL;

        TABLE_FOREACH(uint64_t, count, counts)
                most = !most || *count > *most ? count : most;

        uint32_t id = most ? *(const uint32_t *) table_key(counts, most) : 0;
        table_deinit(counts);
        return id;
}

bool viewer_row_target(Viewer *viewer, RowTarget *ret) {
        _cleanup_(focus_deinit) Focus focus = {};
        HottestSearch search = { .threads = TABLE_INIT(ThreadId, uint64_t), .symbols = TABLE_INIT(SymbolId, uint64_t) };
        Error error;

        *ret = pane_subject(viewer->pane, &viewer->selection);
        if (!ret->target.name || focus_narrow(&focus, &ret->target, &error) < 0)
                return false;

        focus_matcher_init(&search.matcher, &focus, viewer->store.rows);
        selection_visit(&viewer->selection, viewer->selection.range, hottest_add, &search);
        focus_matcher_deinit(&search.matcher);

        ThreadId thread = take_most_frequent(&search.threads);
        SymbolId symbol = take_most_frequent(&search.symbols);
        ret->thread = ret->thread ?: thread;
        ret->symbol = ret->symbol ?: symbol;
        return true;
}

bool viewer_is_collecting(const Viewer *viewer) {
        const Stream *stream = viewer_stream(viewer);
        const SliceBuffer *buffer = &stream->buffer;

        if (!stream->method || stream->error.message[0])
                return false;
        if (!buffer->window_ns)
                return buffer->n_messages == 0;
        if (viewer->settings.period == PERIOD_TOTAL && buffer->latest.until_ns <= buffer->origin_ns)
                return true;

        uint64_t covered_ns = 0;
        ARRAY_FOREACH(slice, &buffer->slices)
                covered_ns += slice->span.covered_ns;
        return buffer->n_messages < 2 && covered_ns < MIN(viewer->feed.interval_ns, buffer->window_ns);
}
