/* One caller's look at waits: which threads it takes, and what it has gathered since it was last read. */
#pragma once

#include "daemon/instruments/waits/blame.h"
#include "daemon/serve/access.h"

/* What was lacking in one second. */
typedef struct Shortfall {
        uint64_t time_ns;
        uint64_t lost[LOSS_MAX];
        bool sampled, coarse;
} Shortfall;

typedef struct Trace {
        Access access;
        Query threads; /* the filters that pick threads; it shares its terms with the caller's query */
        uint32_t wants;
        unsigned detail;
        const uint64_t *unix_offset_ns;
        bool is_kept; /* it is never read empty, and keeps seconds apart */

        uint64_t since_ns; /* CLOCK_BOOTTIME */
        uint64_t read_ns;  /* the end of the last profile */
        Table verdicts;    /* a thread's identity → whether it is taken */
        Charges charges;
        ARRAY(Shortfall) shortfalls;
        Table unended; /* the waits that were going on when the next profile was asked for */
} Trace;

/* The caller has set the first group of fields, with its whole query in `threads`. */
void trace_init(Trace *trace, Store *store);
void trace_deinit(Trace *trace);

struct wait_scope trace_scope(const Trace *trace);
/* `ret_is_new` is set if this had to be found out, and else left alone. */
bool trace_takes(Trace *trace, uint64_t identity, ActorRef actor, bool *ret_is_new);

/* `blame` has its sites and locks. The wait is one that the trace takes. */
void trace_add(Trace *trace, Blame blame, const struct wait *wait, double weight);
/* It counts up to now in the next profile, unless it has ended by then. */
void trace_add_unended(Trace *trace, const struct wait *wait, uint64_t now_ns);
void trace_lose(Trace *trace, Loss cause, uint64_t count);
/* Forgets what is older. */
void trace_expire(Trace *trace, uint64_t oldest_ns);

/* Adds the charges of `source`, which is the trace or the kept one, and then the trace's unended waits. */
Profile *trace_export(Trace *trace, const Trace *source, Blame blame, const ChargesRange *range);
