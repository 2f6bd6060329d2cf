#include "client/analysis/time-steps.h"

#include "proto/base/clock.h"
#include "proto/base/search.h"

/* With fewer, a steady load would look ragged. */
#define TICKS_PER_STEP_MIN 4

/* The next round length, or beyond a day the length itself. */
static uint64_t round_up(uint64_t length_ns) {
        static const uint32_t round_ms[] = { 1,      2,      5,      10,      20,      50,      100,      200,
                                             500,    1000,   2000,   5000,    10000,   20000,   30000,    60000,
                                             120000, 300000, 600000, 1800000, 3600000, 7200000, 21600000, 86400000 };

        for (size_t i = 0; i < ELEMENTSOF(round_ms); i++)
                if (round_ms[i] * NS_PER_MSEC >= length_ns)
                        return round_ms[i] * NS_PER_MSEC;
        return length_ns;
}

size_t time_steps_find(const TimeSteps *steps, uint64_t time_ns) {
        size_t n_begun = COUNT_WHILE(i, steps->n, steps->items[i].start_ns <= time_ns);

        return n_begun > 0 ? n_begun - 1 : 0;
}

static void add_even_steps(TimeSteps *steps, const Profile *profile, uint64_t step_ns) {
        for (uint64_t start_ns = profile->start_ns, end_ns; start_ns < profile->end_ns; start_ns = end_ns) {
                end_ns = start_ns + MIN(step_ns - start_ns % step_ns, profile->end_ns - start_ns);
                array_push(steps, (TimeStep){ start_ns, end_ns });
        }
}

static int compare_steps(const void *left, const void *right) {
        return COMPARE(((const TimeStep *) left)->start_ns, ((const TimeStep *) right)->start_ns);
}

static void add_runs_of_spans(TimeSteps *steps, const Profile *profile, uint64_t step_ns) {
        _cleanup_(array_cleanup) TimeSteps spans = {};

        ARRAY_FOREACH(span, &profile->spans)
                if (span->start_ns >= profile->start_ns && span->start_ns < MIN(span->end_ns, profile->end_ns))
                        array_push(&spans, (TimeStep){ span->start_ns, span->end_ns });
        array_sort(&spans, compare_steps);
        ARRAY_FOREACH(span, &spans) {
                TimeStep *last = array_last(steps);

                if (last && last->start_ns / step_ns == span->start_ns / step_ns)
                        last->end_ns = MAX(last->end_ns, span->end_ns);
                else
                        array_push(steps, *span);
        }
}

/* Each step gets the part of a span that it overlaps, or the whole of those that start in it. */
static void spread_spans(TimeSteps *steps, const Profile *profile, bool splits) {
        _cleanup_(table_deinit) Table covered = TABLE_INIT(uint64_t[2], uint64_t); /* by step and host */

        ARRAY_FOREACH(span, &profile->spans)
                for (size_t i = time_steps_find(steps, span->start_ns); i < steps->n; i++) {
                        TimeStep *step = &steps->items[i];
                        uint64_t from_ns = MAX(step->start_ns, span->start_ns), to_ns = MIN(step->end_ns, span->end_ns);

                        if (from_ns >= to_ns)
                                break;

                        double part =
                                splits ? (double) (to_ns - from_ns) / (double) (span->end_ns - span->start_ns) : 1;
                        uint64_t *covered_ns = table_put(&covered, (uint64_t[]){ i, span->host });

                        *covered_ns += (uint64_t) (part * (double) MIN(span->covered_ns, (uint64_t) INT64_MAX));
                        step->covered_ns = MAX(step->covered_ns, *covered_ns);
                        if (!splits)
                                break;
                }
}

TimeSteps time_steps_of(const Profile *profile, EventId event, size_t max_steps) {
        const Event *row = profile_event(profile, event);
        bool has_times = event && profile->detail & DETAIL_TIME && !row->is_gauge;
        uint64_t step_ns = (MAX(profile->end_ns, profile->start_ns) - profile->start_ns) / max_steps;
        TimeSteps steps = {};

        if (has_times)
                add_even_steps(
                        &steps, profile,
                        round_up(MAX(step_ns, row->frequency ? TICKS_PER_STEP_MIN * NS_PER_SEC / row->frequency : 0)));
        else
                add_runs_of_spans(&steps, profile, round_up(step_ns));
        if (steps.n == 0)
                array_push(&steps, (TimeStep){ profile->start_ns, profile->end_ns });
        spread_spans(&steps, profile, has_times);
        return steps;
}
