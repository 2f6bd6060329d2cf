/* Times are unsigned nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_USEC UINT64_C(1000)
#define NS_PER_MSEC UINT64_C(1000000)
#define NS_PER_SEC UINT64_C(1000000000)

static inline uint64_t timespec_ns(struct timespec time) {
        return (uint64_t) time.tv_sec * NS_PER_SEC + (uint64_t) time.tv_nsec;
}

static inline uint64_t clock_now_ns(clockid_t clock) {
        struct timespec now = {};

        clock_gettime(clock, &now);
        return timespec_ns(now);
}

static inline double ns_to_seconds(uint64_t ns) {
        return (double) ns / (double) NS_PER_SEC;
}

/* The time between two of the scheduler's ticks. */
static inline uint64_t clock_jiffy_ns(void) {
        struct timespec resolution = {};

        clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
        return (uint64_t) resolution.tv_nsec;
}
