/* What `record` and `count` have in common: the events and the threads that a request names, checked against what its
 * caller may measure. */
#pragma once

#include "daemon/instruments/events/scope.h"
#include "daemon/instruments/events/spec.h"
#include "daemon/instruments/instrument.h"

typedef struct Measurement {
        ARRAY(EventSpec) events;
        Scope scope;
} Measurement;

/* It needs measurement_deinit() whether this fails or not. */
int measurement_decode(Measurement *measurement, const Session *session, const msgpack_object *params,
                       size_t max_events, Error *error);
void measurement_deinit(Measurement *measurement);

/* Gives a scope of the machine the caller's own threads, unless they see all. */
int measurement_confine(Measurement *measurement, Error *error);

/* For a measurement that has up to `events_per_spec` perf events on each thread or CPU. */
void measurement_set_costs(const Measurement *measurement, size_t events_per_spec, size_t costs[RESOURCES]);
