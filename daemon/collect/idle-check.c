#include "daemon/collect/idle-check.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"

/* A hypervisor does not report all that it steals. And the kernel counts going to sleep and waking, which no tick can
 * interrupt, as work. */
#define ALLOWED_SHARE 0.01
#define ALLOWED_SHARE_WITH_REST 0.03
#define STANDARD_DEVIATIONS 6

static uint64_t stat_tick_ns(void) {
        return NS_PER_SEC / (uint64_t) sysconf(_SC_CLK_TCK);
}

/* A line is "cpuN USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ...". The first, which has no N, is the sum. */
const char *idle_parse_cpu(const char *text, uint32_t *ret_cpu, uint64_t *ret_resting_ns) {
        const char *line = strstr(text, "\ncpu");
        uint64_t ticks[8];
        char *rest;

        if (!line)
                return NULL;
        *ret_cpu = (uint32_t) strtoul(line + strlen("\ncpu"), &rest, 10);
        for (size_t i = 0; i < ELEMENTSOF(ticks); i++)
                ticks[i] = strtoull(rest, &rest, 10);
        *ret_resting_ns = (ticks[3] + ticks[4] + ticks[7]) * stat_tick_ns();
        return rest;
}

uint64_t idle_check_add(IdleCheck *check, IdleReading now, uint64_t tick_ns) {
        IdleReading before = EXCHANGE(check->last, now);

        if (!before.time_ns || now.time_ns <= before.time_ns)
                return 0;

        double passed_ns = (double) (now.time_ns - before.time_ns), tick = (double) tick_ns;
        double busy_ns = passed_ns - (double) (int64_t) (now.resting_ns - before.resting_ns);
        double share = CLAMP(busy_ns / passed_ns, 0.0, 1.0);

        check->missing_ns += busy_ns - (double) (now.n_ticks - before.n_ticks) * tick;
        check->allowed_ns += CLAMP(1 - share, ALLOWED_SHARE, ALLOWED_SHARE_WITH_REST) * passed_ns;
        check->variance += passed_ns / tick * share * (1 - share);

        /* Each of the three counters of rest is rounded, and so are the ticks at both ends. */
        double excess = (check->missing_ns - check->allowed_ns - 3 * (double) stat_tick_ns()) / tick - 2;
        bool is_certain = excess > 0 && excess * excess > STANDARD_DEVIATIONS * STANDARD_DEVIATIONS * check->variance;
        uint64_t missing_ns = is_certain ? (uint64_t) check->missing_ns : 0;

        if (is_certain || check->missing_ns <= check->allowed_ns)
                *check = (IdleCheck){ now };
        return missing_ns;
}
