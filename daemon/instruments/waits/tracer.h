/* The tracing of waits, which all traces share. The probes are in the kernel from the first trace to the last. */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/instruments/waits/probes.h"
#include "daemon/instruments/waits/trace.h"

/* A record that waits for the resolver to finish the stacks that were sent before it. */
typedef struct Note {
        uint64_t position; /* as Collector.n_unwound */
        union {
                struct record_note head;
                struct record_wait wait;
                struct record_release release;
        };
} Note;

typedef struct Tracer {
        Collector *collector;
        ARRAY(Trace *) traces;
        Trace kept; /* among them if `wants` is not 0 */

        WaitProbes *probes;
        uint32_t stream;
        ARRAY(Note) notes;
        size_t n_notes_taken;
        Sites sites;
        Locks locks;
        Alarm tick;
        uint64_t unscanned_ns; /* the start of the oldest trace whose sleepers are yet to be looked for, or 0 */
} Tracer;

void tracer_init(Tracer *tracer, Collector *collector);
/* After every other trace has been removed. */
void tracer_deinit(Tracer *tracer);
/* Starts or ends the trace of everything that holds as much of the past as the window does. */
int tracer_keep(Tracer *tracer, bool keep, Error *error);

/* The caller has set the trace's first group of fields. It must not move until it is removed. */
int tracer_add(Tracer *tracer, Trace *trace, Error *error);
void tracer_remove(Tracer *tracer, Trace *trace);
size_t tracer_count_of_user(const Tracer *tracer, uid_t uid);

/* Notes the waits that are going on. To be followed by collector_sync(), and then by one of the next two. */
void tracer_prepare(Tracer *tracer, Trace *trace);
/* What has come since the last call. */
Profile *tracer_read(Tracer *tracer, Trace *trace, uint64_t now_ns);
/* What the kept trace holds of the query's range. The trace then counts from where that starts. */
Profile *tracer_read_past(Tracer *tracer, Trace *trace, const Query *query, uint64_t now_ns);
