#include "client/top/reel.h"

#include "client/base/intern.h"
#include "proto/base/search.h"
#include "proto/model/profile-schema.h"

#define WARNINGS_MAX 16

const char *period_name(Period period) {
        static const char *const names[PERIOD_MAX] = { "interval", "window", "total" };

        return names[period];
}

void span_add(Span *sum, const Span *span, int sign) {
        for (const Column *column = span_schema.columns; column->name; column++)
                if (column->offset >= offsetof(Span, covered_ns))
                        column_set(column, sum, column_get(column, sum) + (uint64_t) sign * column_get(column, span));
}

static void slice_deinit(Slice *slice) {
        array_deinit(&slice->samples);
        array_deinit(&slice->cpus);
        table_deinit(&slice->sample_positions);
        table_deinit(&slice->cpu_positions);
}

static void reel_drop_slices(Reel *reel) {
        ARRAY_FOREACH(slice, &reel->slices)
                slice_deinit(slice);
        array_deinit(&reel->slices);
}

void reel_deinit(Reel *reel) {
        reel_drop_slices(reel);
        array_deinit(&reel->events);
        array_deinit(&reel->warnings);
        *reel = (Reel){};
}

static int compare_slices(const void *a, const void *b) {
        return COMPARE(((const Slice *) a)->span.start_ns, ((const Slice *) b)->span.start_ns);
}

/* The last slice from `first` on that starts no later than `time_ns`, or NULL. */
static Slice *reel_find(Reel *reel, size_t first, uint64_t time_ns) {
        size_t n = COUNT_WHILE(i, reel->slices.n - first, reel->slices.items[first + i].span.start_ns <= time_ns);

        return n > 0 ? &reel->slices.items[first + n - 1] : NULL;
}

static void reel_add_slices(Reel *reel, const Profile *profile, uint64_t since_ns) {
        _cleanup_(array_cleanup) ARRAY(Slice) added = {};
        Span whole = { .start_ns = profile->start_ns, .end_ns = profile->end_ns };

        ARRAY_FOREACH(span, &profile->spans)
                if (span->start_ns >= since_ns)
                        array_push(&added, (Slice){ *span });
        if (profile->spans.n == 0 && profile->samples.n > 0 && whole.start_ns >= since_ns)
                array_push(&added, (Slice){ whole });
        array_sort(&added, compare_slices);
        array_append(&reel->slices, added.items, added.n);
}

static void reel_add_warning(Reel *reel, DatedWarning dated) {
        ARRAY_FOREACH(earlier, &reel->warnings)
                if (earlier->warning.code == dated.warning.code) {
                        *earlier = dated;
                        return;
                }
        if (reel->warnings.n < WARNINGS_MAX)
                array_push(&reel->warnings, dated);
}

static void reel_add(Reel *reel, const Catalog *catalog, const Instalment *instalment) {
        const Profile *profile = instalment->entries;
        uint64_t since_ns = reel->latest.until_ns, until_ns = MAX(profile->end_ns, since_ns);
        size_t first = reel->slices.n;
        Slice *slice;

        reel->host = profile->host;
        reel->events.n = 0;
        array_append(&reel->events, instalment->events.items, instalment->events.n);
        ARRAY_FOREACH(id, &instalment->warnings)
                reel_add_warning(reel, (DatedWarning){ *profile_warning(catalog->rows, *id), profile->end_ns });

        reel_add_slices(reel, profile, since_ns);
        ARRAY_FOREACH(sample, &profile->samples)
                if ((slice = reel_find(reel, first, sample->time_ns)))
                        array_push(&slice->samples, *sample);
        ARRAY_FOREACH(total, &profile->cpus)
                if ((slice = reel_find(reel, first, total->time_ns)))
                        array_push(&slice->cpus, *total);

        if (reel->slices.n > first)
                until_ns = MAX(until_ns, reel->slices.items[reel->slices.n - 1].span.start_ns + 1);
        reel->latest = (TimeRange){ MAX(profile->start_ns, since_ns), until_ns };
        reel->n_messages++;
}

static void reel_follow_clock(Reel *reel, uint64_t time_ns) {
        if (time_ns >= reel->latest.until_ns)
                return;
        reel_drop_slices(reel);
        reel->latest = reel->shown = (TimeRange){};
        reel->origin_ns = reel->start_ns = time_ns;
        reel->paused = false;
        reel->generation++;
}

void reel_begin(Reel *reel, const Catalog *catalog, const Instalment *instalment, uint64_t interval_ns) {
        const Profile *profile = instalment->entries;

        reel_follow_clock(reel, profile->end_ns);
        reel_add(reel, catalog, instalment);
        reel->generation++;
        if (reel->window_ns) {
                const Slice *slice = reel_find(reel, 0, profile->end_ns - MIN(interval_ns, profile->end_ns));

                reel->latest.since_ns = slice ? slice->span.start_ns : reel->latest.since_ns;
                reel->origin_ns = reel->origin_ns ?: reel->latest.until_ns;
                reel->start_ns = reel->start_ns ?: profile->start_ns;
                reel->began_ns = reel->began_ns ?: reel->latest.until_ns;
        }
        reel_pause(reel, reel->paused);
}

void reel_update(Reel *reel, const Catalog *catalog, const Instalment *instalment) {
        const Profile *profile = instalment->entries;

        if (profile->spans.n > 0)
                reel_follow_clock(reel, profile->start_ns);
        reel_add(reel, catalog, instalment);
        reel_pause(reel, reel->paused);
}

void reel_pause(Reel *reel, bool paused) {
        reel->paused = paused;
        if (!paused)
                reel->shown = reel->latest;
}

static uint64_t window_start(const Reel *reel, TimeRange interval) {
        return interval.until_ns - MIN(reel->window_ns, interval.until_ns);
}

TimeRange reel_range(const Reel *reel, Period period) {
        TimeRange range = reel->shown;

        if (reel->window_ns && period == PERIOD_WINDOW)
                range.since_ns = MAX(window_start(reel, range), MIN(reel->start_ns, range.until_ns));
        else if (reel->window_ns && period == PERIOD_TOTAL)
                range.since_ns = reel->origin_ns;
        return range;
}

/* Whether a slice is in the interval or the window that end with `interval`. */
static bool reel_needs(const Reel *reel, TimeRange interval, const Slice *slice) {
        return range_holds((TimeRange){ MIN(interval.since_ns, window_start(reel, interval)), interval.until_ns },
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
                CpuTotal key = { .event = total->event, .cpu = total->cpu };

                cpu_total_add(array_find_or_push(&sum->cpus, &sum->cpu_positions, &key, key), total);
        }
}

void reel_expire(Reel *reel) {
        Slice *slices = reel->slices.items;
        size_t n = 0;

        if (!reel->window_ns)
                return;
        for (size_t i = 0; i < reel->slices.n; i++) {
                Slice slice = slices[i];
                bool in_total = slice.span.start_ns >= reel->origin_ns;

                if (reel_needs(reel, reel->latest, &slice) || reel_needs(reel, reel->shown, &slice) ||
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
        reel->slices.n = n;
}

void reel_extract(Reel *to, const Reel *from, TimeRange range) {
        Slice sum = slice_new_merged(range.since_ns);

        ARRAY_FOREACH(slice, &from->slices)
                if (range_holds(range, slice))
                        slice_merge(&sum, slice);
        reel_deinit(to);
        to->latest = to->shown = range;
        array_push(&to->slices, sum);
        array_append(&to->events, from->events.items, from->events.n);
}

size_t reel_size_bytes(const Reel *reel) {
        size_t size = 0;

        /* The index of a merged slice is about as large as its samples. */
        ARRAY_FOREACH(slice, &reel->slices)
                size += slice->samples.n * sizeof(Sample) * (slice->merged ? 2 : 1);
        return size;
}
