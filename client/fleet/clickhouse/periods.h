/* The periods by which a fleet's history is kept. They are those of a host's own slices, and each lies within one of
 * every longer kind. */
#pragma once

#include "proto/base/clock.h"

#define PERIODS 5
/* Of these kinds, a host sends every period. The others come only where history has nothing shorter. */
#define PERIODS_SUMMARIZED 4
#define PERIOD_MIN_NS (10 * NS_PER_SEC)

static const uint64_t period_lengths_ns[PERIODS] = { PERIOD_MIN_NS, 60 * NS_PER_SEC, 600 * NS_PER_SEC,
                                                     3600 * NS_PER_SEC, 21600 * NS_PER_SEC };

static inline uint64_t period_start(uint64_t time_ns, uint64_t length_ns) {
        return time_ns - time_ns % length_ns;
}

/* The length of the shortest period, of at least `min_ns`, that holds this range. */
static inline uint64_t period_holding(uint64_t start_ns, uint64_t end_ns, uint64_t min_ns) {
        const uint64_t *length_ns = period_lengths_ns;

        while (length_ns < period_lengths_ns + PERIODS - 1 &&
               (*length_ns < min_ns || start_ns / *length_ns != (end_ns - 1) / *length_ns))
                length_ns++;
        return *length_ns;
}
