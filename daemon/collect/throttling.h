/* Which cgroups are held back by their CPU limits. The time is kept under the cgroup's processes, so that whoever may
 * see those sees it, and a selection of them has it. */
#pragma once

#include "daemon/collect/processes.h"

/* A reading whose cost grows with the machine is repeated no sooner than this many times that cost. */
#define INTERVAL_PER_COST 5000

typedef struct LimitedCgroup {
        char *directory;
        uint64_t quota_usec, period_usec;
        uint64_t n_throttled, throttled_ns; /* the kernel's counters, at `read_ns` */
        uint64_t read_ns;
} LimitedCgroup;

typedef struct Throttling {
        Processes *processes;
        Timeline *window;
        bool is_version_1;
        ARRAY(LimitedCgroup) limited;
        uint64_t searched_ns, next_search_ns;
} Throttling;

/* It can be read again, and then counts from that time. */
void throttling_deinit(Throttling *throttling);
/* Adds what is new to the window. Returns the kernel's figure since the last call, summed over CPUs and cgroups. */
uint64_t throttling_read(Throttling *throttling, uint64_t last_ns, uint64_t now_ns);
