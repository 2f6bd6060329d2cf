/* What explains a slow machine besides its CPU samples: load, waiting threads, iowait, steal, pressure, throttling. */
#pragma once

#include "daemon/collect/sampler.h"
#include "proto/model/profile.h"

enum {
        FIGURE_FILE_STAT,
        FIGURE_FILE_PRESSURE_CPU,
        FIGURE_FILE_PRESSURE_MEMORY,
        FIGURE_FILE_PRESSURE_IO,
        FIGURE_FILES,
};

typedef struct LimitedCgroup {
        char *path; /* of its cpu.stat */
        uint64_t throttled_ns;
} LimitedCgroup;

typedef struct Figures {
        Sampler *sampler;
        int fds[FIGURE_FILES];
        Bytes text;
        Span totals; /* the counters at the last reading, whose time is `end_ns` */
        uint64_t n_uninterruptible, next_count_ns;
        ARRAY(LimitedCgroup) limited;
        uint64_t next_search_ns;
} Figures;

void figures_init(Figures *figures, Sampler *sampler);
void figures_deinit(Figures *figures);

/* Starts counting. Returns the present levels, as a span of one second in which no counter grew. */
Span figures_restart(Figures *figures, uint64_t now_ns);
/* The figures since the last call of either. */
Span figures_read(Figures *figures, uint64_t now_ns);
