/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What the daemon tells every BPF object, and what they count for it. */
#pragma once

#include "bpf/record.h"

/* Fixed when the programs are loaded. */
struct settings {
        __u64 ring_bytes;
        __u32 n_stages;
        __u32 pid_namespace;    /* its inode; 0 for the initial one */
        __u32 cgroup_hierarchy; /* the number of a version 1 hierarchy, or 0 for version 2 */
        __u32 unused;
};

/* The map `counters` is an array of 64-bit numbers that only grow. The daemon reads it through memory. */
#define COUNTER_PROCESS_RECORDS_LOST 0
#define COUNTER_STREAM_LOST(stream) (stream)
#define COUNTER_WINDOW_LOST(cpu) (STREAMS_MAX + 4 * (cpu))
#define COUNTER_WINDOW_SKIPPED(cpu) (STREAMS_MAX + 4 * (cpu) + 1)
#define COUNTER_WINDOW_BUSY(cpu) (STREAMS_MAX + 4 * (cpu) + 2)
#define COUNTER_HOTPLUG_STEPS(cpu) (STREAMS_MAX + 4 * (cpu) + 3)
#define COUNTERS_SIZE(n_cpus) (STREAMS_MAX + 4 * (n_cpus))
