#include "client/top/seek.h"

#include "client/top/strip.h"
#include "proto/base/clock.h"

#define MINUTE_NS (60 * NS_PER_SEC)
#define HOUR_NS (60 * MINUTE_NS)

/* What the strip can span in history, whose finest slices are 10 s long. */
static const uint64_t lengths_ns[] = { 10 * MINUTE_NS, HOUR_NS, 6 * HOUR_NS, 24 * HOUR_NS, 168 * HOUR_NS };

static uint64_t range_length(TimeRange range) {
        return range.until_ns - range.since_ns;
}

/* The end of what the viewer was started on; for a live one, now. */
static TimeRange main_extent(const Viewer *viewer) {
        return slice_buffer_range(&viewer->feed.streams[STREAM_MAIN].buffer, PERIOD_WINDOW);
}

static uint64_t present_ns(const Viewer *viewer) {
        return viewer->feed.is_live ? viewer->feed.streams[STREAM_MAIN].buffer.latest.until_ns
                                    : clock_now_ns(CLOCK_REALTIME);
}

static bool history_reaches(Viewer *viewer, uint64_t until_ns) {
        char oldest[TIME_TEXT_MAX_BYTES];

        if (source_is_stored(viewer->feed.source))
                viewer_set_message(viewer, viewer->feed.source->input ? "The file holds no more."
                                                                      : "For earlier times, start with --since.");
        else if (!viewer->feed.keeps_history)
                viewer_set_message(viewer, "This daemon keeps no history, so the window is all that there is.");
        else if (until_ns <= viewer->feed.oldest_ns)
                viewer_set_message(viewer, "History starts at %s.", time_format(viewer->feed.oldest_ns, oldest));
        else
                return true;
        return false;
}

static bool seek_history(Viewer *viewer, uint64_t until_ns, uint64_t length_ns) {
        uint64_t step_ns = MAX(strip_step((TimeRange){ 0, length_ns }), 10 * NS_PER_SEC);

        if (!history_reaches(viewer, until_ns))
                return false;
        until_ns = (MIN(until_ns, present_ns(viewer)) + step_ns - 1) / step_ns * step_ns;
        viewer->past = (TimeRange){ until_ns - MIN(length_ns, until_ns - 1), until_ns };
        viewer->moment = (TimeRange){};
        feed_ask_past(&viewer->feed, viewer->past, step_ns);
        return true;
}

bool seek_present(Viewer *viewer) {
        bool was_away = viewer->past.until_ns || viewer->moment.until_ns;

        if (viewer->past.until_ns)
                feed_stop(&viewer->feed, STREAM_PAST);
        viewer->past = viewer->moment = (TimeRange){};
        return was_away;
}

void seek_page(Viewer *viewer, int direction) {
        TimeRange extent = viewer_extent(viewer);
        uint64_t length_ns = viewer->past.until_ns ? range_length(extent) : lengths_ns[0];

        if (direction < 0)
                seek_history(viewer, extent.since_ns, length_ns);
        else if (viewer->feed.is_live && (!viewer->past.until_ns || extent.until_ns >= main_extent(viewer).since_ns))
                seek_present(viewer);
        else if (extent.until_ns < present_ns(viewer))
                seek_history(viewer, extent.until_ns + length_ns, length_ns);
}

void seek_step(Viewer *viewer, int direction) {
        TimeRange extent = viewer_extent(viewer), from = viewer->moment;

        if (!from.until_ns && direction > 0 && viewer_cpu_selection(viewer)->buffer->window_ns)
                return;
        if (!from.until_ns)
                from = (TimeRange){ extent.until_ns, extent.since_ns };

        TimeRange next = strip_moment(viewer_cpu_selection(viewer)->buffer, extent,
                                      direction < 0 ? from.since_ns : from.until_ns, direction > 0);
        if (next.until_ns)
                viewer->moment = next;
        else
                seek_page(viewer, direction);
}

void seek_zoom(Viewer *viewer, int direction) {
        TimeRange extent = viewer_extent(viewer), centre = viewer->moment.until_ns ? viewer->moment : extent;
        uint64_t length_ns = 0;

        for (size_t i = 0; i < ELEMENTSOF(lengths_ns); i++)
                if (direction < 0 ? !length_ns && lengths_ns[i] > range_length(extent)
                                  : lengths_ns[i] < range_length(extent))
                        length_ns = lengths_ns[i];
        if (length_ns)
                seek_history(viewer, centre.since_ns + range_length(centre) / 2 + length_ns / 2, length_ns);
        else if (direction > 0 && extent.until_ns >= main_extent(viewer).since_ns)
                seek_present(viewer);
}

void seek_to(Viewer *viewer, uint64_t time_ns) {
        TimeRange moment =
                strip_moment(viewer_cpu_selection(viewer)->buffer, viewer_extent(viewer), time_ns + 1, false);

        if (moment.until_ns)
                viewer->moment = moment;
}
