/* Samples in slices of time, oldest first. A slice never changes while it is in the window, so whoever keeps sums over
 * a range only has to add the slices that enter it and take away those that leave. */
#pragma once

#include "client/base/times.h"
#include "client/top/row-store.h"

typedef enum Period {
        PERIOD_INTERVAL, /* the last heartbeat */
        PERIOD_WINDOW,
        PERIOD_TOTAL, /* since the viewer started, or was reset */
        PERIOD_MAX,
} Period;

typedef struct Slice {
        Span span;
        ARRAY(Sample) samples; /* these two have the store's ids */
        ARRAY(CpuTotal) cpus;
        ARRAY(ProcessTotal) process_totals; /* so do these; a merged slice has none */
        bool merged;                        /* it has left the window, and holds its neighbours too; then: */
        Table sample_positions, cpu_positions;
} Slice;

typedef struct TimedWarning {
        Warning warning;
        uint64_t until_ns;
} TimedWarning;

/* All zeroes is an empty buffer that keeps everything. */
typedef struct SliceBuffer {
        ARRAY(Slice) slices;
        uint64_t window_ns; /* 0 for a file or a piece of history, which get no updates */
        uint64_t origin_ns; /* where PERIOD_TOTAL starts */
        uint64_t start_ns;  /* of the first reply */
        uint64_t began_ns;  /* when the first reply came */
        TimeRange latest;   /* the newest update; for a buffer that does not move, all of it */
        TimeRange shown;    /* the same, but it is not updated in a pause */
        bool paused;
        unsigned n_messages;
        unsigned generation; /* it changes when sums over the slices must be made anew */

        StringId host;
        ARRAY(EventId) events;
        ARRAY(TimedWarning) warnings; /* the newest of each code */
} SliceBuffer;

void slice_buffer_deinit(SliceBuffer *buffer);

/* Takes the first reply of a subscription, less what is here already. Its last `interval_ns` count as an interval. */
void slice_buffer_begin(SliceBuffer *buffer, const RowStore *store, const ProfileUpdate *update, uint64_t interval_ns);
void slice_buffer_update(SliceBuffer *buffer, const RowStore *store, const ProfileUpdate *update);
/* Drops or merges the slices that no period tells apart any more. Sums over a period must be up to date. */
void slice_buffer_expire(SliceBuffer *buffer);
void slice_buffer_pause(SliceBuffer *buffer, bool paused);

TimeRange slice_buffer_range(const SliceBuffer *buffer, Period period);
/* Makes `to` a buffer of one slice, with all that `from` has in `range`. */
void slice_buffer_extract(SliceBuffer *to, const SliceBuffer *from, TimeRange range);
size_t slice_buffer_size_bytes(const SliceBuffer *buffer);

/* Adds the figures of `span` to `sum`, or with a `sign` of -1 takes them away. */
void span_add(Span *sum, const Span *span, int sign);

/* A slice lies wholly where it starts. */
static inline bool range_holds(TimeRange range, const Slice *slice) {
        return slice->span.start_ns >= range.since_ns && slice->span.start_ns < range.until_ns;
}
