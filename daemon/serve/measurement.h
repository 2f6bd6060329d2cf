/* What `record` and `count` have in common: the events and the threads that a request names, checked against what its
 * caller may measure. */
#pragma once

#include "daemon/instruments/events/scope.h"
#include "daemon/instruments/events/spec.h"
#include "daemon/serve/call.h"

typedef struct Measurement {
        ARRAY(EventSpec) events;
        Scope scope;
} Measurement;

/* It needs measurement_deinit() whether this fails or not. */
int measurement_decode(Measurement *measurement, const Call *call, const msgpack_object *params, size_t max_events,
                       Error *error);
void measurement_deinit(Measurement *measurement);

/* Gives a scope of the machine the caller's own threads, unless they see all. */
int measurement_confine(Measurement *measurement, Error *error);

/* Charges the caller for a running measurement that has up to `events_per_spec` perf events on each thread or CPU. */
int measurement_charge(const Measurement *measurement, Account *account, size_t events_per_spec, Charge *ret,
                       Error *error);
