/* The tracing of waits, which all traces share. The probes are in the kernel from the first trace to the last. */
#pragma once

#include "daemon/base/job.h"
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
        const Config *config;
        ARRAY(Trace *) traces;
        Trace kept; /* among them if `wants` is not 0 */

        WaitProbes *probes;
        WaitProbes *preloaded; /* a worker's, until the trace that it was loaded for starts */
        QUEUE(Note) notes;
        Sites sites;
        Locks locks;
        Alarm tick;

        /* The search for threads that are asleep reads their memory, which can hang. It holds one of the sampler's
         * stages meanwhile, so there is never a second, not even for new probes. */
        Job scan;
        int scan_fd;
        uint64_t scan_started_ns, n_scans_done;
        uint64_t unscanned_ns; /* the start of the oldest trace whose sleepers are yet to be looked for, or 0 */
} Tracer;

/* The caller has set the first two fields. */
void tracer_init(Tracer *tracer);
/* After every trace has been removed. Returns false if a scan hangs, and the tracer must stay where it is. */
bool tracer_deinit(Tracer *tracer);

/* The caller has set the trace's first group of fields. The first trace takes `preloaded`, or loads the probes if that
 * is NULL. */
int tracer_add(Tracer *tracer, Trace *trace, WaitProbes *preloaded, Error *error);
void tracer_remove(Tracer *tracer, Trace *trace);

/* Notes the waits that are going on; or returns false if the trace's sleepers will have been found in a moment. To be
 * followed by collector_sync(), and then by tracer_read(). */
bool tracer_prepare(Tracer *tracer, Trace *trace);
Snapshot *tracer_read(Tracer *tracer, Trace *trace, Trace *source, Range range, uint64_t now_ns);
