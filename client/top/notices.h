/* What the user must know to read the figures rightly: that some are missing, or that the trouble is not CPU time. */
#pragma once

#include "client/top/viewer.h"

/* A share of the time, stalled or stolen, that is worth a look. */
#define STALL_NOTABLE 0.2

/* The machine's means over a scene: numbers of threads, then fractions of the time. */
typedef struct Load {
        double average, runnable, uninterruptible;
        double busy, iowait, steal; /* of all CPUs together */
        double pressure_cpu, pressure_memory, pressure_io, throttled;
        double n_cpus;
} Load;

Load load_of(const Scene *scene);
/* Why threads do not run, in a few words; NULL if that is not the story. */
const char *load_explain(const Load *load);

/* A sentence each, the gravest first. */
void notices_collect(const Viewer *viewer, Lines *notices);
