#include "daemon/instruments/waits/trace.h"

#include "daemon/keep/export.h"
#include "proto/base/clock.h"
#include "proto/model/matcher.h"

#define VERDICTS_MAX 65536
#define CHARGES_MAX 65536
#define KEPT_CHARGES_MAX 262144

/* A thread can be asleep and waiting for a kernel lock at once. */
typedef struct UnendedKey {
        struct wait_inner_id thread;
        uint32_t is_kernel_lock;
} UnendedKey;

void trace_init(Trace *trace, Store *store) {
        static const Filter of_samples[] = { FILTER_DSO, FILTER_SYM, FILTER_CPU, FILTER_EVENT };

        for (size_t i = 0; i < ELEMENTSOF(of_samples); i++)
                trace->threads.terms[of_samples[i]].n = 0;
        trace->threads.kernel_only = trace->threads.user_only = false;
        trace->since_ns = trace->read_ns = clock_now_ns(CLOCK_BOOTTIME);
        trace->verdicts = TABLE_INIT(uint64_t, bool);
        trace->unended = TABLE_INIT(UnendedKey, struct wait);
        charges_init(&trace->charges, store, trace->is_kept ? KEPT_CHARGES_MAX : CHARGES_MAX);
}

void trace_deinit(Trace *trace) {
        table_deinit(&trace->verdicts);
        table_deinit(&trace->unended);
        charges_deinit(&trace->charges);
        array_deinit(&trace->shortfalls);
}

/* A list that does not fit is left open, and to the daemon's own verdicts. */
static void scope_list(const Query *query, Filter filter, __u32 ids[static WAIT_SCOPE_IDS]) {
        size_t n = 0;

        if (query->terms[filter].n <= WAIT_SCOPE_IDS)
                ARRAY_FOREACH(term, &query->terms[filter])
                        ids[n++] = (term->number + (filter == FILTER_UID)) ?: UINT32_MAX;
}

struct wait_scope trace_scope(const Trace *trace) {
        struct wait_scope scope = { trace->wants | (trace->access.sees_all ? WANT_ANY_WAKER : 0), trace->access.uid };

        scope_list(&trace->threads, FILTER_UID, scope.uids);
        scope_list(&trace->threads, FILTER_PID, scope.pids);
        scope_list(&trace->threads, FILTER_TID, scope.tids);
        scope_list(&trace->threads, FILTER_TREE, scope.trees);
        return scope;
}

/* By the matcher that every selection goes through, so that the two cannot disagree. */
static bool trace_judge(const Trace *trace, ActorRef actor) {
        _cleanup_(profile_freep) Profile *profile = profile_new(0);
        _cleanup_(export_deinit) Export export;
        _cleanup_(matcher_deinit) Matcher matcher;

        export_init(&export, trace->charges.store, profile);
        Sample sample = export_sample(&export, &(Observation){ .actor = actor });
        matcher_init(&matcher, profile, &trace->threads);
        return matcher_takes_sample(&matcher, &sample);
}

bool trace_takes(Trace *trace, uint64_t identity, ActorRef actor, bool *ret_is_new) {
        const bool *known = table_get(&trace->verdicts, &identity);

        if (known)
                return *known;
        if (trace->verdicts.n >= VERDICTS_MAX)
                table_deinit(&trace->verdicts);

        bool takes = access_allows(&trace->access, store_actor(trace->charges.store, actor)->standing.owner) &&
                     (!query_narrows(&trace->threads) || trace_judge(trace, actor));
        *ret_is_new = true;
        return *(bool *) table_put(&trace->verdicts, &identity) = takes;
}

static uint64_t trace_second(const Trace *trace, uint64_t time_ns) {
        return time_ns - MIN((time_ns + *trace->unix_offset_ns) % NS_PER_SEC, time_ns);
}

static Shortfall *trace_shortfall(Trace *trace, uint64_t time_ns) {
        uint64_t second_ns = trace->is_kept ? trace_second(trace, time_ns) : 0;

        if (trace->shortfalls.n == 0 || array_last(&trace->shortfalls)->time_ns < second_ns)
                array_push(&trace->shortfalls, (Shortfall){ second_ns });
        return array_last(&trace->shortfalls);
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
                key->cpu = 0;

        Charged charged = charges_add(&trace->charges, key, sum);
        if (charged == CHARGED_COARSELY)
                trace_shortfall(trace, end_ns)->coarse = true;
        else if (charged == CHARGED_NOT)
                trace_shortfall(trace, end_ns)->lost[LOSS_MEMORY]++;
}

static void trace_blame(Trace *trace, Blame blame, const struct wait *wait, double weight) {
        blame.wants = trace->wants;
        blame.since_ns = trace->since_ns;
        blame.charge = on_charge;
        blame.userdata = trace;
        if (weight > 1 || wait->flags & (WAIT_OLD_STACK | WAIT_NO_STACK))
                trace_shortfall(trace, wait->end_ns)->sampled = true;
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

void trace_lose(Trace *trace, Loss cause, uint64_t count) {
        trace_shortfall(trace, clock_now_ns(CLOCK_BOOTTIME))->lost[cause] += count;
}

void trace_expire(Trace *trace, uint64_t oldest_ns) {
        charges_forget(&trace->charges, oldest_ns);
        while (trace->shortfalls.n > 0 && trace->shortfalls.items[0].time_ns < oldest_ns)
                array_remove(&trace->shortfalls, 0, 1);
}

static void export_shortfalls(const Trace *source, const ChargesRange *range, Profile *profile) {
        ARRAY_FOREACH(shortfall, &source->shortfalls) {
                if (range->clips &&
                    (shortfall->time_ns + NS_PER_SEC <= range->start_ns || shortfall->time_ns >= range->end_ns))
                        continue;
                for (Loss loss = 0; loss < LOSS_MAX && profile->spans.n > 0; loss++)
                        array_last(&profile->spans)->lost[loss] += shortfall->lost[loss];
                if (shortfall->sampled)
                        profile_warn(profile, "sampled",
                                     "waits came too fast for a stack each, so a weighted sample of them has one: "
                                     "total times hold, but counts and the shares of similar stacks are estimates",
                                     "");
                if (shortfall->coarse)
                        profile_warn(profile, "partial",
                                     "there were so many different waits that some have no holder, waker or address",
                                     "select fewer processes");
        }
}

Profile *trace_export(Trace *trace, const Trace *source, Blame blame, const ChargesRange *range) {
        Profile *profile = charges_new_profile(range, trace->detail);
        ChargesRange whole = *range;
        bool is_new;

        charges_export(&source->charges, range, profile);
        export_shortfalls(source, range, profile);
        charges_deinit(&trace->charges);
        trace->shortfalls.n = 0;

        TABLE_FOREACH(struct wait, wait, &trace->unended) {
                ActorRef actor = sites_get(blame.sites, wait->site).actor;

                wait->end_ns = MIN((uint64_t) wait->end_ns, range->end_ns);
                if (actor && trace_takes(trace, wait->identity, actor, &is_new))
                        trace_blame(trace, blame, wait, 1);
        }
        whole.clips = false;
        charges_export(&trace->charges, &whole, profile);
        export_shortfalls(trace, &whole, profile);
        charges_deinit(&trace->charges);
        trace->shortfalls.n = 0;
        table_deinit(&trace->unended);
        return profile;
}
