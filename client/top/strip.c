#include "client/top/strip.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define MOMENTS_MAX 120
#define LABEL_WIDTH 10

/* Sums of samples and of the time that they cover. */
typedef struct Bucket {
        double user, kernel, hidden, covered_ns;
} Bucket;

uint64_t strip_step(TimeRange extent) {
        static const uint64_t seconds[] = { 1, 2, 5, 10, 30, 60, 300, 600, 1800, 3600, 7200, 21600, 86400 };
        size_t i = 0;

        while (i + 1 < ELEMENTSOF(seconds) && extent.until_ns - extent.since_ns > seconds[i] * NS_PER_SEC * MOMENTS_MAX)
                i++;
        return seconds[i] * NS_PER_SEC;
}

TimeRange strip_moment(const SliceBuffer *buffer, TimeRange extent, uint64_t time_ns, bool forward) {
        uint64_t step_ns = strip_step(extent);
        const Slice *found = NULL;

        ARRAY_FOREACH(slice, &buffer->slices)
                if (range_holds(extent, slice) &&
                    (forward ? !found && slice->span.start_ns >= time_ns : slice->span.start_ns < time_ns))
                        found = slice;
        if (!found)
                return (TimeRange){};

        uint64_t start_ns = found->span.start_ns - found->span.start_ns % step_ns;
        return (TimeRange){ MAX(start_ns, extent.since_ns),
                            MIN(MAX(start_ns + step_ns, found->span.end_ns), extent.until_ns) };
}

static double column_at(TimeRange extent, int n_columns, uint64_t time_ns) {
        return (double) (CLAMP(time_ns, extent.since_ns, extent.until_ns) - extent.since_ns) /
               (double) (extent.until_ns - extent.since_ns) * n_columns;
}

static void buckets_fill(Bucket *buckets, int n, const Selection *selection, TimeRange extent) {
        ARRAY_FOREACH(slice, &selection->buffer->slices) {
                double left = column_at(extent, n, slice->span.start_ns),
                       right = column_at(extent, n, slice->span.end_ns);
                CpuTotal sum = {};

                if (!range_holds(extent, slice) || right <= left)
                        continue;
                ARRAY_FOREACH(total, &slice->cpus)
                        if (total->event == selection->event)
                                cpu_total_add(&sum, total);
                for (int x = (int) left; x < right && x < n; x++) {
                        double part = (MIN(right, x + 1.0) - MAX(left, (double) x)) / (right - left);

                        buckets[x].user += part * (double) sum.user;
                        buckets[x].kernel += part * (double) sum.kernel;
                        buckets[x].hidden += part * (double) sum.hidden;
                        buckets[x].covered_ns += part * (double) slice->span.covered_ns;
                }
        }
}

static double bucket_rate(const Bucket *bucket) {
        return bucket->covered_ns > 0 ? (bucket->user + bucket->kernel + bucket->hidden) / bucket->covered_ns : 0;
}

/* `level` is in eighths of this line. Time that was not sampled is dotted, and so differs from idle time. */
static void add_column(Line *line, const Bucket *bucket, int level, bool is_bottom, bool is_marked) {
        static const char *const blocks[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
        const char *glyph = blocks[CLAMP(level, (int) is_bottom, 8)];
        Role role = bucket->hidden > bucket->user + bucket->kernel ? ROLE_OTHERS
                    : bucket->kernel > bucket->user                ? ROLE_KERNEL
                                                                   : ROLE_USER;

        if (bucket->covered_ns <= 0)
                glyph = is_bottom ? "·" : " ";
        line_add(line, is_marked ? ROLE_MOMENT : level < 1 ? ROLE_FAINT : role, is_marked ? "▓" : glyph);
}

void strip_draw(const Selection *selection, TimeRange extent, TimeRange moment, int width, int height, Canvas *canvas) {
        int n = width - LABEL_WIDTH;

        if (n < 1 || extent.until_ns <= extent.since_ns)
                return;

        _cleanup_free_ Bucket *buckets = memory_new(Bucket, (size_t) n);
        double sample_ns = selection_sample_ns(selection), peak = 0;
        int first = (int) column_at(extent, n, moment.since_ns), end = (int) column_at(extent, n, moment.until_ns);

        buckets_fill(buckets, n, selection, extent);
        /* The slice across the left edge has left the window whole. That is no gap. */
        int edge = 0;
        while (edge < n && buckets[edge].covered_ns <= 0)
                edge++;
        if (!selection->buffer->window_ns || selection->buffer->start_ns >= extent.since_ns ||
            edge > column_at(extent, n, extent.since_ns + NS_PER_SEC))
                edge = 0;

        for (int x = 0; x < n; x++)
                peak = MAX(peak, bucket_rate(&buckets[x]));
        /* The top is a whole number of cores, so that one busy core shows on a large machine too. */
        double cores = 1 + (int) CLAMP(peak * sample_ns - 0.2, 0.0, 1e6),
               top = sample_ns > 0 ? cores / sample_ns : peak;

        for (int y = height - 1; y >= 0; y--) {
                Line *line = lines_add(&canvas->lines);

                if (y == height - 1 && sample_ns > 0)
                        line_format(line, ROLE_LABEL, cores < 10 ? "CPU %.0f%%" : "%.0f%%", 100 * cores);
                else if (y == 0)
                        line_add_duration(line, ROLE_FAINT, extent.until_ns - extent.since_ns);
                line_pad(line, LABEL_WIDTH + edge);
                for (int x = edge; x < n; x++) {
                        double fraction = top > 0 ? MIN(bucket_rate(&buckets[x]) / top, 1.0) : 0;
                        double offset_ns = (double) (extent.until_ns - extent.since_ns) * (x + 0.5) / n;

                        add_column(line, &buckets[x], (int) (fraction * 8 * height + 0.5) - 8 * y, y == 0,
                                   moment.until_ns && x >= MIN(first, n - 1) && x < MAX(end, first + 1));
                        canvas_mark(canvas, CLICK_MOMENT, extent.since_ns + (uint64_t) offset_ns, LABEL_WIDTH + x, 1);
                }
        }
}
