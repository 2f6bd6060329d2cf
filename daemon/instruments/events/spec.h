/* From an event's name, as perf spells it, to what the kernel is asked for:
 *
 *     cycles:u    L1-dcache-load-misses    sched:sched_switch    r20d1    mem_load_retired.l3_miss
 *     cpu/event=0xd1,umask=0x20/u    power/energy-pkg/    page-faults/period=1/
 */
#pragma once

#include <linux/perf_event.h>

#include "daemon/instruments/events/inventory.h"
#include "proto/base/error.h"

#define EVENT_NAME_MAX_BYTES 160
#define EVENT_CODES_MAX 16

typedef struct EventCode {
        uint32_t type;
        uint64_t config[3];
        char pmu[48]; /* "" for a generic event */
} EventCode;

typedef struct EventSpec {
        char name[EVENT_NAME_MAX_BYTES];
        EventCode codes[EVENT_CODES_MAX]; /* one for each PMU that has the event; their counts add up */
        size_t n_codes;
        bool exclude_user, exclude_kernel;
        bool is_precise; /* the processor only counts it in precise mode */
        bool is_shared;  /* even on one thread, it may count the work of others */
        uint64_t period, frequency;

        double scale; /* of a count, to `unit`; 0 if sysfs gives none */
        char unit[24];
} EventSpec;

/* Fails with "not-found", and a suggestion, for a name that means nothing here. An event that the machine merely cannot
 * count is no failure. */
int event_spec_parse(Inventory *inventory, const char *text, EventSpec *ret, Error *error);

static inline bool event_spec_is(const EventSpec *spec, uint32_t type) {
        return spec->n_codes > 0 && spec->codes[0].type == type;
}

static inline bool event_spec_is_software(const EventSpec *spec, uint64_t config) {
        return event_spec_is(spec, PERF_TYPE_SOFTWARE) && spec->codes[0].config[0] == config;
}

static inline bool event_spec_is_clock(const EventSpec *spec) {
        return event_spec_is_software(spec, PERF_COUNT_SW_CPU_CLOCK) ||
               event_spec_is_software(spec, PERF_COUNT_SW_TASK_CLOCK);
}

static inline bool event_spec_is_hardware(const EventSpec *spec) {
        return !event_spec_is(spec, PERF_TYPE_SOFTWARE) && !event_spec_is(spec, PERF_TYPE_TRACEPOINT);
}
