/* The instrument behind `record` and `top -e`: samples of the caller's own choice of events, rate and processes. */
#pragma once

#include "daemon/instruments/events/measurement.h"
#include "daemon/instruments/events/sampled-event.h"

/* What waits for a client that does not read. Samples beyond this are counted as lost. */
#define RECORDING_BACKLOG_MAX_BYTES (8 * MIB)

/* What all recordings and counts share. */
typedef struct Recorder {
        Inventory inventory;
        Probes probes;
        Collector *collector;
} Recorder;

/* The rate that a request gives for all its events. */
int rate_decode(const msgpack_object *params, Rate *ret, Error *error);
/* The event's own rate, else `rate`; in either case within the limits. If that is lower, `warnings` gets one. */
Rate rate_limit(Rate rate, const Measurement *measurement, const EventSpec *spec, Profile *warnings);
