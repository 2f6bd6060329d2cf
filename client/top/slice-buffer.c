#include "client/top/slice-buffer.h"

#include "proto/base/search.h"
#include "proto/model/profile-schema.h"

#define WARNINGS_MAX 16

void span_add(Span *sum, const Span *span, int sign) {
        for (const Column *column = span_schema.columns; column->name; column++)
                if (column->offset >= offsetof(Span, covered_ns))
                        column_set(column, sum, column_get(column, sum) + (uint64_t) sign * column_get(column, span));
}

static void slice_deinit(Slice *slice) {
        array_deinit(&slice->samples);
        array_deinit(&slice->cpus);
        array_deinit(&slice->process_totals);
        table_deinit(&slice->sample_positions);
        table_deinit(&slice->cpu_positions);
}

static void slice_buffer_drop_slices(SliceBuffer *buffer) {
        ARRAY_FOREACH(slice, &buffer->slices)
                slice_deinit(slice);
        array_deinit(&buffer->slices);
}

void slice_buffer_deinit(SliceBuffer *buffer) {
        slice_buffer_drop_slices(buffer);
        array_deinit(&buffer->events);
        array_deinit(&buffer->warnings);
        *buffer = (SliceBuffer){};
}

static int compare_slices(const void *a, const void *b) {
        return COMPARE(((const Slice *) a)->span.start_ns, ((const Slice *) b)->span.start_ns);
}

/* The last slice from `first` on that starts no later than `time_ns`, or NULL. */
static Slice *slice_buffer_find(SliceBuffer *buffer, size_t first, uint64_t time_ns) {
        size_t n = COUNT_WHILE(i, buffer->slices.n - first, buffer->slices.items[first + i].span.start_ns <= time_ns);

        return n > 0 ? &buffer->slices.items[first + n - 1] : NULL;
}

static void slice_buffer_add_slices(SliceBuffer *buffer, const ProfileUpdate *update, uint64_t since_ns) {
        _cleanup_(array_cleanup) ARRAY(Slice) added = {};
        Span whole = { .start_ns = update->start_ns, .end_ns = update->end_ns };

        ARRAY_FOREACH(span, &update->spans)
                if (span->start_ns >= since_ns)
                        array_push(&added, (Slice){ *span });
        if (update->spans.n == 0 && update->samples.n > 0 && whole.start_ns >= since_ns)
                array_push(&added, (Slice){ whole });
        array_sort(&added, compare_slices);
        array_append(&buffer->slices, added.items, added.n);
}

static void slice_buffer_add_warning(SliceBuffer *buffer, TimedWarning timed) {
        ARRAY_FOREACH(earlier, &buffer->warnings)
                if (earlier->warning.code == timed.warning.code) {
                        *earlier = timed;
                        return;
                }
        if (buffer->warnings.n < WARNINGS_MAX)
                array_push(&buffer->warnings, timed);
}

static void slice_buffer_add(SliceBuffer *buffer, const RowStore *store, const ProfileUpdate *update) {
        uint64_t since_ns = buffer->latest.until_ns, until_ns = MAX(update->end_ns, since_ns);
        size_t first = buffer->slices.n;
        Slice *slice;

        buffer->host = update->host;
        buffer->events.n = 0;
        array_append(&buffer->events, update->events.items, update->events.n);
        ARRAY_FOREACH(id, &update->warnings)
                slice_buffer_add_warning(buffer, (TimedWarning){ *profile_warning(store->rows, *id), update->end_ns });

        slice_buffer_add_slices(buffer, update, since_ns);
        ARRAY_FOREACH(sample, &update->samples)
                if ((slice = slice_buffer_find(buffer, first, sample->time_ns)))
                        array_push(&slice->samples, *sample);
        ARRAY_FOREACH(total, &update->cpus)
                if ((slice = slice_buffer_find(buffer, first, total->time_ns)))
                        array_push(&slice->cpus, *total);
        ARRAY_FOREACH(total, &update->process_totals)
                if ((slice = slice_buffer_find(buffer, first, total->time_ns)))
                        array_push(&slice->process_totals, *total);

        if (buffer->slices.n > first)
                until_ns = MAX(until_ns, buffer->slices.items[buffer->slices.n - 1].span.start_ns + 1);
        buffer->latest = (TimeRange){ MAX(update->start_ns, since_ns), until_ns };
        buffer->n_messages++;
}

static void slice_buffer_follow_clock(SliceBuffer *buffer, uint64_t time_ns) {
        if (time_ns >= buffer->latest.until_ns)
                return;
        slice_buffer_drop_slices(buffer);
        buffer->latest = buffer->shown = (TimeRange){};
        buffer->origin_ns = buffer->start_ns = time_ns;
        buffer->paused = false;
        buffer->generation++;
}

void slice_buffer_begin(SliceBuffer *buffer, const RowStore *store, const ProfileUpdate *update, uint64_t interval_ns) {
        slice_buffer_follow_clock(buffer, update->end_ns);
        slice_buffer_add(buffer, store, update);
        buffer->generation++;
        if (buffer->window_ns) {
                const Slice *slice = slice_buffer_find(buffer, 0, update->end_ns - MIN(interval_ns, update->end_ns));

                buffer->latest.since_ns = slice ? slice->span.start_ns : buffer->latest.since_ns;
                buffer->origin_ns = buffer->origin_ns ?: buffer->latest.until_ns;
                buffer->start_ns = buffer->start_ns ?: update->start_ns;
                buffer->began_ns = buffer->began_ns ?: buffer->latest.until_ns;
        }
        slice_buffer_pause(buffer, buffer->paused);
}

void slice_buffer_update(SliceBuffer *buffer, const RowStore *store, const ProfileUpdate *update) {
        if (update->spans.n > 0)
                slice_buffer_follow_clock(buffer, update->start_ns);
        slice_buffer_add(buffer, store, update);
        slice_buffer_pause(buffer, buffer->paused);
}

void slice_buffer_pause(SliceBuffer *buffer, bool paused) {
        buffer->paused = paused;
        if (!paused)
                buffer->shown = buffer->latest;
}

static uint64_t window_start(const SliceBuffer *buffer, TimeRange interval) {
        return interval.until_ns - MIN(buffer->window_ns, interval.until_ns);
}

TimeRange slice_buffer_range(const SliceBuffer *buffer, Period period) {
        TimeRange range = buffer->shown;

        if (buffer->window_ns && period == PERIOD_WINDOW)
                range.since_ns = MAX(window_start(buffer, range), MIN(buffer->start_ns, range.until_ns));
        else if (buffer->window_ns && period == PERIOD_TOTAL)
                range.since_ns = buffer->origin_ns;
        return range;
}

/* Whether a slice is in the interval or the window that end with `interval`. */
static bool slice_buffer_needs(const SliceBuffer *buffer, TimeRange interval, const Slice *slice) {
        return range_holds((TimeRange){ MIN(interval.since_ns, window_start(buffer, interval)), interval.until_ns },
                           slice);
}

static Slice slice_new_merged(uint64_t start_ns) {
        return (Slice){ .span.start_ns = start_ns,
                        .merged = true,
                        .sample_positions = TABLE_INIT(char[offsetof(Sample, count)], uint32_t),
                        .cpu_positions = TABLE_INIT(char[offsetof(CpuTotal, user)], uint32_t) };
}

static void slice_merge(Slice *sum, const Slice *slice) {
        sum->span.end_ns = slice->span.end_ns;
        span_add(&sum->span, &slice->span, 1);
        ARRAY_FOREACH(sample, &slice->samples) {
                Sample key = *sample;

                key.time_ns = key.count = key.value = 0;
                Sample *total = array_find_or_push(&sum->samples, &sum->sample_positions, &key, key);
                total->count += sample->count;
                total->value += sample->value;
                total->max_value = MAX(total->max_value, sample->max_value);
        }
        ARRAY_FOREACH(total, &slice->cpus) {
                CpuTotal key = *total;

                key.time_ns = key.user = key.kernel = key.idle = key.hidden = 0;
                cpu_total_add(array_find_or_push(&sum->cpus, &sum->cpu_positions, &key, key), total);
        }
}

void slice_buffer_expire(SliceBuffer *buffer) {
        Slice *slices = buffer->slices.items;
        size_t n = 0;

        if (!buffer->window_ns)
                return;
        for (size_t i = 0; i < buffer->slices.n; i++) {
                Slice slice = slices[i];
                bool in_total = slice.span.start_ns >= buffer->origin_ns;

                if (slice_buffer_needs(buffer, buffer->latest, &slice) ||
                    slice_buffer_needs(buffer, buffer->shown, &slice) ||
                    (slice.merged && in_total && (n == 0 || !slices[n - 1].merged))) {
                        slices[n++] = slice;
                        continue;
                }
                if (in_total && (n == 0 || !slices[n - 1].merged))
                        slices[n++] = slice_new_merged(slice.span.start_ns);
                if (in_total)
                        slice_merge(&slices[n - 1], &slice);
                slice_deinit(&slice);
        }
        buffer->slices.n = n;
}

void slice_buffer_extract(SliceBuffer *to, const SliceBuffer *from, TimeRange range) {
        Slice sum = slice_new_merged(range.since_ns);

        ARRAY_FOREACH(slice, &from->slices)
                if (range_holds(range, slice))
                        slice_merge(&sum, slice);
        slice_buffer_deinit(to);
        to->latest = to->shown = range;
        array_push(&to->slices, sum);
        array_append(&to->events, from->events.items, from->events.n);
}

size_t slice_buffer_size_bytes(const SliceBuffer *buffer) {
        size_t size = 0;

        /* The index of a merged slice is about as large as its samples. */
        ARRAY_FOREACH(slice, &buffer->slices)
                size += slice->samples.n * sizeof(Sample) * (slice->merged ? 2 : 1);
        return size;
}
