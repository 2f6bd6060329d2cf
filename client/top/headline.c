#include "client/top/headline.h"

#include "client/analysis/findings/findings.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

/* So that a heartbeat costs the same however long the window is. */
#define LIVE_NS (10 * NS_PER_SEC)

void headline_deinit(Headline *headline) {
        free(headline->text);
        *headline = (Headline){};
}

/* Short slices are joined, as a fraction of a second has too few samples to judge. */
static void add_slice(Profile *view, const Slice *slice) {
        Span *last = array_last(&view->spans);

        if (last && last->start_ns / NS_PER_SEC == slice->span.start_ns / NS_PER_SEC) {
                span_add(last, &slice->span, 1);
                last->end_ns = slice->span.end_ns;
        } else
                array_push(&view->spans, slice->span);
        array_append(&view->samples, slice->samples.items, slice->samples.n);
        array_append(&view->cpus, slice->cpus.items, slice->cpus.n);
        array_append(&view->process_totals, slice->process_totals.items, slice->process_totals.n);
}

/* The CPUs and spans of several hosts have been made one machine's, so only the processes tell. */
static bool is_one_host(const Profile *view) {
        ARRAY_FOREACH(sample, &view->samples)
                if (profile_thread_process(view, sample->thread)->host !=
                    profile_thread_process(view, view->samples.items->thread)->host)
                        return false;
        return true;
}

void headline_update(Headline *headline, const Selection *selection, const Query *query) {
        const SliceBuffer *buffer = selection->buffer;
        bool is_now = buffer->window_ns && selection->range.until_ns >= buffer->shown.until_ns;
        TimeRange range = selection->range;

        if (is_now)
                range.since_ns = range.until_ns - MIN(LIVE_NS, range.until_ns);
        if (headline->buffer == buffer && headline->generation == buffer->generation &&
            memcmp(&headline->range, &range, sizeof(range)) == 0)
                return;
        headline_deinit(headline);
        *headline = (Headline){ NULL, buffer, range, buffer->generation };

        /* The store has rows and nothing else, so the view borrows those and owns the rest. */
        Profile view = *selection->rows;
        ARRAY_FOREACH(slice, &buffer->slices)
                if (range_holds(range, slice))
                        add_slice(&view, slice);
        view.start_ns = view.spans.n > 0 ? view.spans.items->start_ns : range.since_ns;
        view.end_ns = range.until_ns;

        _cleanup_(findings_deinit) Findings findings =
                findings_collect(&(Evidence){ &view, query_narrows(query) ? NULL : &view, .query = query,
                                              .dictionary = selection->store->dictionary, .is_now = is_now });
        if (findings.list.n > 0 && is_one_host(&view))
                headline->text = string_copy(findings.list.items->summary);
        array_deinit(&view.samples);
        array_deinit(&view.cpus);
        array_deinit(&view.spans);
        array_deinit(&view.process_totals);
}
