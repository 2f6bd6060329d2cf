/* A tick that does not come counts as idle time. This checks that against the kernel's own account, in /proc/stat, and
 * finds the time in which a CPU worked but its timers stood still. */
#pragma once

#include <stdint.h>

/* One CPU's totals at one moment. */
typedef struct IdleReading {
        uint64_t time_ns;    /* CLOCK_MONOTONIC */
        uint64_t resting_ns; /* idle, waiting for I/O, or stolen */
        uint64_t n_ticks;    /* that were samples of work, or are already counted as lost */
} IdleReading;

/* All zeroes starts one. The sums are over the readings since the ticks last kept up with the kernel's account. */
typedef struct IdleCheck {
        IdleReading last;
        double missing_ns, allowed_ns;
        double variance; /* of the number of ticks */
} IdleCheck;

/* Takes the next line "cpuN ..." from the text of /proc/stat. Returns the text after it, or NULL at the end. */
const char *idle_parse_cpu(const char *text, uint32_t *ret_cpu, uint64_t *ret_resting_ns);
/* Returns the time of work that has had no ticks, once that is more than chance or rounding explain; else 0. */
uint64_t idle_check_add(IdleCheck *check, IdleReading now, uint64_t tick_ns);
