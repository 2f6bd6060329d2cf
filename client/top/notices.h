/* Warnings in the header: that samples are missing, or that threads are stalled and not running. */
#pragma once

#include "client/top/viewer.h"

/* A share of the time, stalled or stolen, from which it is pointed out. */
#define STALL_NOTABLE 0.2

/* The machine's means over a selection: numbers of threads, then fractions of the time. */
typedef struct Load {
        double average, runnable, uninterruptible;
        double busy, iowait, steal; /* of all CPUs together */
        double pressure_cpu, pressure_memory, pressure_io, throttled;
        double n_cpus;
} Load;

Load load_of(const Selection *selection);
/* Why threads do not run, in a few words; NULL if they are not stalled. */
const char *load_explain(const Load *load);

/* A sentence each, the gravest first. */
void notices_collect(const Viewer *viewer, Lines *notices);
