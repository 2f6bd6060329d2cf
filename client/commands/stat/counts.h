/* The counts of `stat`: of one run, of one interval, or the mean of several runs. */
#pragma once

#include "proto/wire/message.h"

#define COUNT_ALL_CPUS UINT32_MAX

/* A running mean and variance, by Welford's method. */
typedef struct RunningStats {
        uint64_t n;
        double mean, squares;
} RunningStats;

typedef struct Count {
        char *event, *unit; /* a clock's is "msec", as in perf */
        uint32_t cpu;
        bool supported;
        RunningStats value;
        uint64_t enabled_ns, running_ns;
        bool was_detached; /* the kernel dropped the event at the exec of a privileged command */
} Count;

typedef struct Counts {
        ARRAY(Count) list;
        RunningStats seconds, user_seconds, system_seconds; /* the last two only for a command */
        bool own_only; /* of the machine, only the caller's processes are counted */
} Counts;

void running_stats_add(RunningStats *stats, double value);
/* The standard deviation of one run; 0 for fewer than two. */
double running_stats_deviation(const RunningStats *stats);

void counts_deinit(Counts *counts);
/* From a message of the method `count`. */
Counts counts_decode(const msgpack_object *body, bool per_cpu);
/* Adds the run `now`, less `before` unless that is NULL. */
void counts_add(Counts *sum, const Counts *now, const Counts *before);

/* False if it is not supported, or never got a counter. */
bool count_is_known(const Count *count);
/* The share of the time in which it had a counter. */
double count_running_percent(const Count *count);
