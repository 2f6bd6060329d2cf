/* One event as the kernel counts it: a perf event for each PMU that has it, on each thread or CPU of a scope. */
#pragma once

#include "daemon/instruments/events/scope.h"
#include "daemon/instruments/events/spec.h"

#define METER_ANY_CPU UINT32_MAX

typedef struct MeterPart {
        int fd, link_fd;
        uint32_t place; /* a thread or a CPU; the parts of one place are neighbours */
} MeterPart;

/* All zeroes is a closed one. */
typedef struct Meter {
        ARRAY(MeterPart) parts;
        bool per_cpu, is_tracepoint, starts_at_exec;
} Meter;

typedef struct MeterSettings {
        bool per_cpu;               /* on the scope's CPUs, not on its threads */
        uint64_t period, frequency; /* neither, to count only */
        int program_fd;             /* for a period or a frequency: it gets the overflows, with the cookie */
        uint64_t cookie;
} MeterSettings;

typedef struct Reading {
        uint32_t cpu;   /* or METER_ANY_CPU */
        uint64_t value; /* scaled up, where the event had to share a counter */
        uint64_t enabled_ns, running_ns;
} Reading;

typedef ARRAY(Reading) Readings;

/* It does not count yet. Fails with -EOPNOTSUPP if the machine lacks the event. It needs meter_close() either way. */
int meter_open(Meter *meter, const Inventory *inventory, const EventSpec *spec, const Scope *scope,
               const MeterSettings *settings, Error *error);
void meter_close(Meter *meter);
void meter_start(const Meter *meter);

/* Since the start: one for each CPU, or one for all threads. The caller frees the array. */
Readings meter_read(const Meter *meter);
/* Whether the machine can count the event. */
bool meter_probe(const Inventory *inventory, const EventSpec *spec);
