/* One event of a recording, from the kernel to a stream. There are three ways. Clocks and hardware counters overflow at
 * a rate that the kernel keeps. Software events and tracepoints come to the BPF program one by one, and it picks the
 * samples, each with the weight of the hits since the last. Page faults are such hits, weighed in bytes. */
#pragma once

#include "daemon/instruments/events/probes.h"

typedef struct Rate {
        uint64_t frequency, period; /* one of them is 0 */
        uint64_t max_frequency;     /* samples a second on each CPU that a period may come to */
} Rate;

typedef struct SampledEvent {
        Probes *probes;
        uint32_t stream;
        Meter meters[3];
} SampledEvent;

/* It needs sampled_event_close() whether this fails or not. The first two fields are set. */
int sampled_event_open(SampledEvent *sampled, const Inventory *inventory, const EventSpec *spec, const Scope *scope,
                       Rate rate, Error *error);
void sampled_event_close(SampledEvent *sampled);
void sampled_event_start(SampledEvent *sampled);

/* Of Sample.value. */
const char *sampled_event_unit(const EventSpec *spec);
/* Whether the event has had to take turns on the CPU's counters. */
bool sampled_event_is_multiplexed(const SampledEvent *sampled);
