/* A recording: its events, and the samples that its client has not been sent yet. Their stacks are in the window's
 * store, but the two share nothing else. */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/instruments/events/tap.h"

/* What waits for a client that does not read. Samples beyond this are counted as lost. */
#define RECORDING_PENDING_MAX_BYTES (8 * MIB)

typedef struct Recording Recording;

/* The probes are loaded. */
Recording *recording_new(Collector *collector, Probes *probes);
void recording_free(Recording *recording);
DEFINE_CLEANUP(Recording *, recording_free)

int recording_add_event(Recording *recording, const Inventory *inventory, const EventSpec *spec, const Scope *scope,
                        Rate rate, Error *error);
/* A warning for every profile from now on. It takes over `message`; the other two are constants. */
void recording_warn(Recording *recording, const char *code, char *message, const char *fix);
/* Returns the time, of CLOCK_BOOTTIME. */
uint64_t recording_start(Recording *recording);

/* Hands over the samples before `end_ns`, as one span that starts where the last ended. */
Profile *recording_export(Recording *recording, uint64_t end_ns, unsigned detail);
