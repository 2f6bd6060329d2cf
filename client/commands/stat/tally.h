/* The counts of `stat`: of one run, of one interval, or the mean of several runs. */
#pragma once

#include "proto/wire/message.h"

#define TALLY_ALL_CPUS UINT32_MAX

/* A running mean and variance, by Welford's method. */
typedef struct Spread {
        uint64_t n;
        double mean, squares;
} Spread;

typedef struct Count {
        char *event, *unit; /* a clock's is "msec", as in perf */
        uint32_t cpu;
        bool supported;
        Spread value;
        uint64_t enabled_ns, running_ns;
        bool is_void; /* the event was taken away before the work began */
} Count;

typedef struct Tally {
        ARRAY(Count) counts;
        Spread seconds, user_seconds, system_seconds; /* the last two only for a command */
        bool own_only;                                /* of the machine, only the caller's processes are counted */
} Tally;

void spread_add(Spread *spread, double value);
/* The standard deviation of one run; 0 for fewer than two. */
double spread_deviation(const Spread *spread);

void tally_deinit(Tally *tally);
/* From a message of the method `count`. */
Tally tally_decode(const msgpack_object *body, bool per_cpu);
/* Adds the run `now`, less `before` unless that is NULL. */
void tally_add(Tally *sum, const Tally *now, const Tally *before);

/* False if it is not supported, or never got a counter. */
bool count_is_known(const Count *count);
/* The share of the time in which it had a counter. */
double count_running_percent(const Count *count);
