/* The BPF programs of recordings, as the daemon sees them. All recordings share them; they are loaded for the first,
 * and are attached only while one needs them. */
#pragma once

#include "bpf/events/record.h"
#include "daemon/collect/sampler.h"
#include "daemon/instruments/events/meter.h"

typedef struct Attachment {
        Meter meter;
        uint64_t tracepoint;
} Attachment;

/* All zeroes is unloaded. */
typedef struct Probes {
        struct events_bpf *bpf;
        uint32_t n_cpus, last_serial;
        Attachment attachments[TRACEPOINTS_MAX];
} Probes;

int probes_load(Probes *probes, const Sampler *sampler, Error *error);
void probes_deinit(Probes *probes);

/* For MeterSettings. */
int probes_overflow_program(const Probes *probes);
/* Sets up a stream's watch, which stays inactive. With WATCH_MEMBERS, it follows the scope's threads. */
int probes_watch(Probes *probes, uint32_t stream, struct watch watch, const Scope *scope, Error *error);
/* Makes a tracepoint feed the stream. */
int probes_listen(Probes *probes, uint32_t stream, const Inventory *inventory, const EventSpec *spec, Error *error);
void probes_activate(Probes *probes, uint32_t stream);
/* Undoes all three. */
void probes_forget(Probes *probes, uint32_t stream);

/* Allocated, with one for each possible CPU. */
struct pace *probes_read_paces(const Probes *probes, uint32_t stream);
