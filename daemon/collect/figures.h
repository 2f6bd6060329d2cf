/* What explains a slow machine besides its CPU samples: load, waiting threads, iowait, steal, pressure, throttling. */
#pragma once

#include "daemon/collect/sampler.h"
#include "daemon/collect/throttling.h"

enum {
        FIGURE_FILE_STAT,
        FIGURE_FILE_PRESSURE_CPU,
        FIGURE_FILE_PRESSURE_MEMORY,
        FIGURE_FILE_PRESSURE_IO,
        FIGURE_FILES,
};

typedef struct Figures {
        Sampler *sampler;
        int fds[FIGURE_FILES];
        Bytes text;
        Span totals; /* the counters at the last reading, whose time is `end_ns` */
        uint64_t n_uninterruptible, next_count_ns;
        Throttling throttling;
} Figures;

void figures_init(Figures *figures, Sampler *sampler, Processes *processes, Timeline *window);
void figures_deinit(Figures *figures);

/* Starts counting. Returns the present levels, as a span of one second in which no counter grew. */
Span figures_restart(Figures *figures, uint64_t now_ns);
/* The figures since the last call of either. */
Span figures_read(Figures *figures, uint64_t now_ns);
