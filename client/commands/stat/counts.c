#include "client/commands/stat/counts.h"

#include <math.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

void running_stats_add(RunningStats *stats, double value) {
        double distance = value - stats->mean;

        stats->mean += distance / (double) ++stats->n;
        stats->squares += distance * (value - stats->mean);
}

double running_stats_deviation(const RunningStats *stats) {
        return stats->n > 1 ? sqrt(stats->squares / (double) (stats->n - 1)) : 0;
}

void counts_deinit(Counts *counts) {
        ARRAY_FOREACH(count, &counts->list) {
                free(count->event);
                free(count->unit);
        }
        array_deinit(&counts->list);
        *counts = (Counts){};
}

static Count *counts_find(const Counts *counts, const Count *like) {
        ARRAY_FOREACH(count, &counts->list)
                if (count->cpu == like->cpu && strcmp(count->event, like->event) == 0)
                        return count;
        return NULL;
}

static Count *counts_put(Counts *counts, const Count *like) {
        Count *count = counts_find(counts, like);

        if (count)
                return count;
        array_push(&counts->list,
                   (Count){ string_copy(like->event), string_copy(like->unit), like->cpu, like->supported });
        return &counts->list.items[counts->list.n - 1];
}

static void decode_counter(Counts *counts, const msgpack_object *counter, bool per_cpu) {
        _cleanup_free_ char *event = value_string(value_get(counter, "event"));
        _cleanup_free_ char *unit = value_string(value_get(counter, "unit"));
        bool is_clock = unit && strcmp(unit, "nanoseconds") == 0;
        double scale = is_clock ? 1.0 / NS_PER_MSEC : value_double(value_get(counter, "scale"), 1);
        const msgpack_object *readings = value_get(counter, "readings");
        Count like = { event ?: "", is_clock ? "msec" : unit ?: "", COUNT_ALL_CPUS, value_length(readings) > 0 };

        if (!like.supported)
                counts_put(counts, &like);
        VALUE_FOREACH(reading, readings) {
                like.cpu = (uint32_t) value_uint(per_cpu ? value_get(reading, "cpu") : NULL, COUNT_ALL_CPUS);

                Count *count = counts_put(counts, &like);
                count->value.mean += (double) value_uint(value_get(reading, "value"), 0) * scale;
                count->enabled_ns += value_uint(value_get(reading, "enabled_ns"), 0);
                count->running_ns += value_uint(value_get(reading, "running_ns"), 0);
        }
}

Counts counts_decode(const msgpack_object *body, bool per_cpu) {
        Counts counts = { .own_only = value_bool(value_get(body, "own_only"), false) };

        running_stats_add(&counts.seconds, ns_to_seconds(value_uint(value_get(body, "elapsed_ns"), 0)));
        VALUE_FOREACH(counter, value_get(body, "counters"))
                decode_counter(&counts, counter, per_cpu);
        return counts;
}

void counts_add(Counts *sum, const Counts *now, const Counts *before) {
        static const Count nothing;

        sum->own_only = now->own_only;
        running_stats_add(&sum->seconds, now->seconds.mean - (before ? before->seconds.mean : 0));
        ARRAY_FOREACH(count, &now->list) {
                const Count *earlier = (before ? counts_find(before, count) : NULL) ?: &nothing;
                Count *total = counts_put(sum, count);

                /* A value that was scaled up can fall as the estimate improves. */
                running_stats_add(&total->value, MAX(count->value.mean - earlier->value.mean, 0.0));
                total->was_detached = count->was_detached;
                total->enabled_ns += count->enabled_ns - earlier->enabled_ns;
                total->running_ns += count->running_ns - earlier->running_ns;
        }
}

bool count_is_known(const Count *count) {
        return count->supported && !count->was_detached && (count->running_ns > 0 || count->enabled_ns == 0);
}

double count_running_percent(const Count *count) {
        return count->enabled_ns ? 100 * (double) count->running_ns / (double) count->enabled_ns : 100;
}
