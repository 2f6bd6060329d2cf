/* Keeps the child's memory within a budget, by the kernel's own count. */
#pragma once

#include <stdint.h>

#include "proto/base/table.h"

typedef struct Footprint {
        int statm_fd;
        uint64_t mapped_floor_bytes, heap_floor_bytes; /* what was left after the last trimming */
        uint64_t mapped_slack_bytes, dropped_ns;
} Footprint;

/* Before the sandbox is entered. */
void footprint_init(Footprint *footprint);
/* The tables go from a FileId to a Binary * and to a PerfMap *. */
void footprint_trim(Footprint *footprint, const Table *binaries, const Table *perf_maps);
