#include "client/analysis/findings/steps.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/search.h"

#define STRETCH_MIN_NS (2 * NS_PER_SEC)
#define RANGE_MIN_NS (500 * NS_PER_MSEC)

static int compare_spans(const void *a, const void *b) {
        return COMPARE(((const Span *) a)->start_ns, ((const Span *) b)->start_ns);
}

Steps steps_of(const Profile *profile) {
        Steps steps = {};

        array_append(&steps, profile->spans.items, profile->spans.n);
        array_sort(&steps, compare_spans);
        return steps;
}

size_t steps_find(const Steps *steps, uint64_t time_ns) {
        return COUNT_WHILE(i, steps->n - 1, steps->items[i + 1].start_ns <= time_ns);
}

Stretch steps_stretch(const Steps *steps, size_t first, size_t end) {
        if (first >= end)
                return (Stretch){};

        Stretch stretch = { first, end, steps->items[first].start_ns, steps->items[end - 1].end_ns };
        for (size_t i = first; i < end; i++)
                stretch.covered_ns += steps->items[i].covered_ns;
        return stretch;
}

/* Kadane's algorithm, over the stretches that are long enough. */
Stretch steps_worst(const Steps *steps, const double *series, double threshold) {
        uint64_t all_ns = steps_stretch(steps, 0, steps->n).covered_ns, covered_ns = 0;
        size_t first = 0, best_first = 0, best_end = 0;
        double excess = 0, best = 0;

        for (size_t i = 0; all_ns >= RANGE_MIN_NS && i < steps->n; i++) {
                double added = series[i] - threshold * (double) steps->items[i].covered_ns;

                if (excess <= 0)
                        first = i, excess = 0, covered_ns = 0;
                excess += added;
                covered_ns += steps->items[i].covered_ns;
                if (added > 0 && excess > best && covered_ns >= MIN(STRETCH_MIN_NS, all_ns / 2))
                        best = excess, best_first = first, best_end = i + 1;
        }
        return steps_stretch(steps, best_first, best_end);
}

Series series_new(const Steps *steps) {
        return memory_new(double, steps->n + 1);
}

Series series_of_figure(const Steps *steps, size_t offset) {
        Series series = series_new(steps);

        for (size_t i = 0; i < steps->n; i++)
                series[i] = (double) *(const uint64_t *) ((const char *) &steps->items[i] + offset);
        return series;
}

double series_rate(const double *series, Stretch stretch) {
        double sum = 0;

        for (size_t i = stretch.first; i < stretch.end; i++)
                sum += series[i];
        return stretch.covered_ns ? sum / (double) stretch.covered_ns : 0;
}
