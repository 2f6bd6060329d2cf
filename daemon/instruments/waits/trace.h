/* One caller's look at waits: which threads it takes, and what it has gathered since it was last read. */
#pragma once

#include "daemon/instruments/waits/blame.h"
#include "daemon/keep/snapshot.h"

typedef struct Trace {
        Access access;
        Query threads; /* the filters that pick threads; it shares its terms with the caller's query */
        uint32_t wants;
        unsigned detail;
        bool is_kept;    /* it holds as much of the past as the window does, by the second */
        bool wants_past; /* its first profile comes from the kept one */

        uint64_t since_ns; /* CLOCK_BOOTTIME: earlier time does not count */
        Table verdicts;    /* a thread's identity → whether it is taken */
        Table unended;     /* the waits that were going on when the next profile was asked for */
        Charges charges;   /* these two go to the timeline when it is read, or once a second if it is kept */
        uint64_t lost[LOSS_MAX];
        Timeline timeline;
        uint64_t sampled_ns, coarse_ns; /* when a wait last lacked its own stack, and its holder */
        uint64_t first_scan;            /* the number of the scan that finds its sleepers */
        bool lacks_sleepers;
} Trace;

/* The caller has set the first group of fields, with its whole query in `threads`. It must not move. */
void trace_init(Trace *trace, Timelines *timelines);
void trace_deinit(Trace *trace);

struct wait_scope trace_scope(const Trace *trace);
/* The wants that the kernel is told of. */
uint32_t trace_wants(const Trace *trace);
/* `ret_is_new` is set if this had to be found out, and else left alone. */
bool trace_takes(Trace *trace, uint64_t identity, ThreadRef thread, bool *ret_is_new);

/* `blame` has its sites and locks. The wait is one that the trace takes. */
void trace_add(Trace *trace, Blame blame, const struct wait *wait, double weight);
/* It counts up to now in the next profile, unless it has ended by then. */
void trace_add_unended(Trace *trace, const struct wait *wait, uint64_t now_ns);
/* The start of the Unix second that holds a time. */
uint64_t trace_second(const Trace *trace, uint64_t time_ns);
/* Moves what it has gathered to its timeline, before `now_ns`. */
void trace_flush(Trace *trace, uint64_t now_ns);

/* A range of `source`, which is the trace or the kept one, and the trace's unended waits. */
Snapshot *trace_read(Trace *trace, Trace *source, Blame blame, Range range, uint64_t now_ns);
