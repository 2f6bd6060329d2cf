#include "client/commands/stat/tally.h"

#include <math.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

void spread_add(Spread *spread, double value) {
        double distance = value - spread->mean;

        spread->mean += distance / (double) ++spread->n;
        spread->squares += distance * (value - spread->mean);
}

double spread_deviation(const Spread *spread) {
        return spread->n > 1 ? sqrt(spread->squares / (double) (spread->n - 1)) : 0;
}

void tally_deinit(Tally *tally) {
        ARRAY_FOREACH(count, &tally->counts) {
                free(count->event);
                free(count->unit);
        }
        array_deinit(&tally->counts);
        *tally = (Tally){};
}

static Count *tally_find(const Tally *tally, const Count *like) {
        ARRAY_FOREACH(count, &tally->counts)
                if (count->cpu == like->cpu && strcmp(count->event, like->event) == 0)
                        return count;
        return NULL;
}

static Count *tally_put(Tally *tally, const Count *like) {
        Count *count = tally_find(tally, like);

        if (count)
                return count;
        array_push(&tally->counts,
                   (Count){ string_copy(like->event), string_copy(like->unit), like->cpu, like->supported });
        return &tally->counts.items[tally->counts.n - 1];
}

static void decode_counter(Tally *tally, const msgpack_object *counter, bool per_cpu) {
        _cleanup_free_ char *event = value_string(value_get(counter, "event"));
        _cleanup_free_ char *unit = value_string(value_get(counter, "unit"));
        bool is_clock = unit && strcmp(unit, "nanoseconds") == 0;
        double scale = is_clock ? 1.0 / NS_PER_MSEC : value_double(value_get(counter, "scale"), 1);
        const msgpack_object *readings = value_get(counter, "readings");
        Count like = { event ?: "", is_clock ? "msec" : unit ?: "", TALLY_ALL_CPUS, value_length(readings) > 0 };

        if (!like.supported)
                tally_put(tally, &like);
        VALUE_FOREACH(reading, readings) {
                like.cpu = (uint32_t) value_uint(per_cpu ? value_get(reading, "cpu") : NULL, TALLY_ALL_CPUS);

                Count *count = tally_put(tally, &like);
                count->value.mean += (double) value_uint(value_get(reading, "value"), 0) * scale;
                count->enabled_ns += value_uint(value_get(reading, "enabled_ns"), 0);
                count->running_ns += value_uint(value_get(reading, "running_ns"), 0);
        }
}

Tally tally_decode(const msgpack_object *body, bool per_cpu) {
        Tally tally = { .own_only = value_bool(value_get(body, "own_only"), false) };

        spread_add(&tally.seconds, ns_to_seconds(value_uint(value_get(body, "elapsed_ns"), 0)));
        VALUE_FOREACH(counter, value_get(body, "counters"))
                decode_counter(&tally, counter, per_cpu);
        return tally;
}

void tally_add(Tally *sum, const Tally *now, const Tally *before) {
        static const Count nothing;

        sum->own_only = now->own_only;
        spread_add(&sum->seconds, now->seconds.mean - (before ? before->seconds.mean : 0));
        ARRAY_FOREACH(count, &now->counts) {
                const Count *earlier = (before ? tally_find(before, count) : NULL) ?: &nothing;
                Count *total = tally_put(sum, count);

                /* A value that was scaled up can fall as the estimate improves. */
                spread_add(&total->value, MAX(count->value.mean - earlier->value.mean, 0.0));
                total->is_void = count->is_void;
                total->enabled_ns += count->enabled_ns - earlier->enabled_ns;
                total->running_ns += count->running_ns - earlier->running_ns;
        }
}

bool count_is_known(const Count *count) {
        return count->supported && !count->is_void && (count->running_ns > 0 || count->enabled_ns == 0);
}

double count_running_percent(const Count *count) {
        return count->enabled_ns ? 100 * (double) count->running_ns / (double) count->enabled_ns : 100;
}
