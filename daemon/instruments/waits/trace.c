#include "daemon/instruments/waits/trace.h"

#include "daemon/keep/export.h"
#include "proto/base/clock.h"

#define VERDICTS_MAX 65536
#define CHARGES_MAX 65536

/* A thread can be asleep and waiting for a kernel lock at once. */
typedef struct UnendedKey {
        struct wait_inner_id thread;
        uint32_t is_kernel_lock;
} UnendedKey;

void trace_init(Trace *trace, Timelines *timelines) {
        static const Filter of_samples[] = { FILTER_DSO, FILTER_SYM, FILTER_CPU, FILTER_EVENT };

        for (size_t i = 0; i < ELEMENTSOF(of_samples); i++)
                trace->threads.terms[of_samples[i]].n = 0;
        trace->threads.kernel_only = trace->threads.user_only = false;
        trace->since_ns = clock_now_ns(CLOCK_BOOTTIME);
        trace->verdicts = TABLE_INIT(uint64_t, bool);
        trace->unended = TABLE_INIT(UnendedKey, struct wait);
        charges_init(&trace->charges, &timelines->store, CHARGES_MAX);
        timeline_init(&trace->timeline, timelines, &charge_format, trace->since_ns);
}

void trace_deinit(Trace *trace) {
        table_deinit(&trace->verdicts);
        table_deinit(&trace->unended);
        charges_deinit(&trace->charges);
        timeline_deinit(&trace->timeline);
}

/* A list that does not fit is left open, and to the daemon's own verdicts. */
static void scope_list(const Query *query, Filter filter, __u32 ids[static WAIT_SCOPE_IDS]) {
        size_t n = 0;

        if (query->terms[filter].n <= WAIT_SCOPE_IDS)
                ARRAY_FOREACH(term, &query->terms[filter])
                        ids[n++] = (term->number + (filter == FILTER_UID)) ?: UINT32_MAX;
}

uint32_t trace_wants(const Trace *trace) {
        return trace->wants | (access_allows(&trace->access, OWNER_ANY) ? WANT_ANY_WAKER : 0);
}

struct wait_scope trace_scope(const Trace *trace) {
        struct wait_scope scope = { trace_wants(trace), trace->access.owner };

        scope_list(&trace->threads, FILTER_UID, scope.uids);
        scope_list(&trace->threads, FILTER_PID, scope.pids);
        scope_list(&trace->threads, FILTER_TID, scope.tids);
        scope_list(&trace->threads, FILTER_TREE, scope.trees);
        return scope;
}

bool trace_takes(Trace *trace, uint64_t identity, ThreadRef thread, bool *ret_is_new) {
        const bool *known = table_get(&trace->verdicts, &identity);

        if (known)
                return *known;
        if (trace->verdicts.n >= VERDICTS_MAX)
                table_deinit(&trace->verdicts);

        const Pool *items = trace->charges.store->items;
        _cleanup_(thread_filter_deinit) ThreadFilter filter;
        thread_filter_init(&filter, items, &trace->access, &trace->threads);
        *ret_is_new = true;
        return *(bool *) table_put(&trace->verdicts, &identity) =
                       access_allows(&trace->access, stored_thread_process(items, thread).owner) &&
                       thread_filter_takes(&filter, thread);
}

uint64_t trace_second(const Trace *trace, uint64_t time_ns) {
        return time_ns - MIN((time_ns + trace->timeline.shared->unix_offset_ns) % NS_PER_SEC, time_ns);
}

static void on_charge(void *userdata, ChargeKey *key, ChargeSum sum) {
        Trace *trace = userdata;
        uint64_t end_ns = key->end_ns;

        if (!trace->is_kept || key->end_ns - key->start_ns < NS_PER_SEC) {
                key->start_ns = 0;
                key->end_ns = trace->is_kept                ? MAX(trace_second(trace, end_ns), trace->since_ns)
                              : trace->detail & DETAIL_TIME ? end_ns
                                                            : 0;
        }
        if (!(trace->detail & DETAIL_CPU))
                key->cpu = ENTRY_NO_CPU;

        Charged charged = charges_add(&trace->charges, key, sum);
        if (charged == CHARGED_COARSELY)
                trace->coarse_ns = MAX(trace->coarse_ns, end_ns);
        else if (charged == CHARGED_NOT)
                trace->lost[LOSS_MEMORY]++;
}

static void trace_blame(Trace *trace, Blame blame, const struct wait *wait, double weight) {
        blame.wants = trace->wants;
        blame.since_ns = trace->since_ns;
        blame.charge = on_charge;
        blame.userdata = trace;
        if (weight > 1 || wait->flags & (WAIT_OLD_STACK | WAIT_NO_STACK))
                trace->sampled_ns = MAX(trace->sampled_ns, (uint64_t) wait->end_ns);
        blame_wait(&blame, wait, weight);
}

static UnendedKey unended_key(const struct wait *wait) {
        return (UnendedKey){ wait->inner, wait->type == WAIT_KERNEL_LOCK };
}

void trace_add_unended(Trace *trace, const struct wait *wait, uint64_t now_ns) {
        UnendedKey key = unended_key(wait);
        struct wait *kept = table_put(&trace->unended, &key);

        *kept = *wait;
        kept->end_ns = now_ns;
        kept->ending = ENDED_NOT_YET;
}

void trace_add(Trace *trace, Blame blame, const struct wait *wait, double weight) {
        UnendedKey key = unended_key(wait);
        const struct wait *unended = table_get(&trace->unended, &key);

        if (unended && unended->start_ns <= wait->start_ns)
                table_remove(&trace->unended, &key);
        trace_blame(trace, blame, wait, weight);
}

void trace_flush(Trace *trace, uint64_t now_ns) {
        if (now_ns <= trace->timeline.start_ns)
                return;
        timeline_advance(&trace->timeline, now_ns);
        charges_flush(&trace->charges, &trace->timeline, now_ns);
        for (Loss cause = 0; cause < LOSS_MAX; cause++)
                timeline_add_loss(
                        &trace->timeline, now_ns - 1,
                        (LossEntry){ .cpu = ENTRY_NO_CPU, .cause = cause, .count = EXCHANGE(trace->lost[cause], 0) });
}

static void trace_warn(const Trace *trace, Snapshot *snapshot) {
        if (trace->sampled_ns > snapshot->range.start_ns)
                profile_warn(snapshot->header, "sampled",
                             "waits came too fast for a stack each, so a weighted sample of them has one: "
                             "total times hold, but counts and the shares of similar stacks are estimates",
                             "");
        if (trace->coarse_ns > snapshot->range.start_ns)
                profile_warn(snapshot->header, "partial",
                             "there were so many different waits that some have no holder, waker or address",
                             "select fewer processes");
}

/* Others' waits are not traced, so it is not known whether there were any. What is picked by ID is there or not. */
static void trace_warn_hidden(const Trace *trace, Snapshot *snapshot) {
        const Query *query = &trace->threads;
        Access access = trace->access;

        access.shows_kernel = true; /* that setting is no remedy here */
        if (!access_allows(&access, OWNER_ANY) &&
            query->terms[FILTER_PID].n + query->terms[FILTER_TID].n + query->terms[FILTER_TREE].n == 0)
                access_warn_hidden(&access, snapshot->header);
}

Snapshot *trace_read(Trace *trace, Trace *source, Blame blame, Range range, uint64_t now_ns) {
        static const char *const names[CHARGE_EVENTS] = { EVENT_LOCK_WAIT, EVENT_OFF_CPU, EVENT_RUNQUEUE };
        bool is_new;

        if (source != trace) {
                charges_deinit(&trace->charges);
                trace_flush(source, MAX(now_ns, source->timeline.end_ns));
        }
        TABLE_FOREACH(struct wait, wait, &trace->unended) {
                ThreadRef thread = sites_get(blame.sites, wait->site).thread;

                wait->end_ns = MIN((uint64_t) wait->end_ns, range.end_ns);
                if (thread && trace_takes(trace, wait->identity, thread, &is_new))
                        trace_blame(trace, blame, wait, 1);
        }
        table_deinit(&trace->unended);
        trace_flush(trace, now_ns);

        Snapshot *snapshot = snapshot_new(&source->timeline, range);
        if (source != trace)
                snapshot_append(snapshot, &trace->timeline);
        snapshot->is_one_span = source == trace;
        timeline_trim(&trace->timeline, now_ns);
        for (ChargeEvent event = 0; event < CHARGE_EVENTS; event++)
                if (trace->wants & (event == CHARGE_LOCK_WAIT ? WANT_LOCKS : WANT_SLEEPS))
                        snapshot_set_event(snapshot, event, names[event], "nanoseconds", (Event){}, 0);
        trace_warn(source, snapshot);
        trace_warn(trace, snapshot);
        trace_warn_hidden(trace, snapshot);
        trace->sampled_ns = trace->coarse_ns = 0;
        return snapshot;
}
