#include "daemon/broker/sync.h"

#include "daemon/broker/state.h"

#define NAMING_MAX_NS (5 * NS_PER_SEC)

/* Perf maps grow, and a fresh program's debug file may come at any moment. For other files one seldom does. */
#define LIKELY_PROBE_NS (50 * NS_PER_MSEC)
#define UNLIKELY_PROBE_NS (2 * NS_PER_SEC)
#define PROBE_BURST 20
#define PROBES_MAX 512

void resolver_sync(Resolver *resolver, bool with_names, unsigned detail, ResolverSynced *done, void *userdata) {
        NameLevel level = !with_names ? LEVEL_NONE : detail & DETAIL_LINES ? LEVEL_LINES : LEVEL_INLINES;

        array_push(&resolver->syncs.waiters, (Waiter){ done, userdata, level, resolver->stacks.n_submitted });
        alarm_set_after(&resolver->syncs.alarm, 0);
}

const Waiter *syncs_naming(const Syncs *syncs) {
        const Waiter *first = queue_first(&syncs->waiters);

        return first && first->deadline_ns ? first : NULL;
}

static bool rate_limit_take(uint64_t *spent_ns, uint64_t cost_ns) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (*spent_ns > now_ns + PROBE_BURST * cost_ns)
                return false;
        *spent_ns = MAX(*spent_ns, now_ns) + cost_ns;
        return true;
}

static void syncs_probe(Resolver *resolver) {
        bool likely = rate_limit_take(&resolver->syncs.likely_spent_ns, LIKELY_PROBE_NS);
        bool unlikely = rate_limit_take(&resolver->syncs.unlikely_spent_ns, UNLIKELY_PROBE_NS);
        size_t n = 0;

        if (!likely)
                return;
        TABLE_FOREACH(File *, slot, &resolver->files.by_id) {
                File *file = *slot;

                if (file->names.n_places > 0 && n < PROBES_MAX &&
                    (unlikely || file->kind == FILE_PERF_MAP || (file->names.has_unnamed && file_is_fresh(file)))) {
                        file_probe(file);
                        n += file->opening;
                }
        }
}

static bool resolver_is_idle(const Resolver *resolver) {
        return opener_is_idle(&resolver->opener) && resolver->supervisor.n_awaited == 0;
}

/* One probe serves all who have asked before it. */
static void syncs_begin_naming(Resolver *resolver) {
        Syncs *syncs = &resolver->syncs;
        uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + NAMING_MAX_NS;

        QUEUE_FOREACH(waiter, &syncs->waiters)
                if (waiter->n_stacks <= resolver->stacks.n_reported && !waiter->deadline_ns)
                        waiter->deadline_ns = deadline_ns;
        syncs_probe(resolver);
}

static bool syncs_finish_first(Syncs *syncs, bool names_are_late) {
        Waiter done = queue_pop(&syncs->waiters);

        alarm_clear(&syncs->alarm);
        done.done(done.userdata, names_are_late);
        return true;
}

bool syncs_advance(Resolver *resolver) {
        Syncs *syncs = &resolver->syncs;
        Waiter *first = queue_first(&syncs->waiters);

        if (!first || first->n_stacks > resolver->stacks.n_reported)
                return false;
        if (first->level == LEVEL_NONE)
                return syncs_finish_first(syncs, false);
        if (!first->deadline_ns)
                syncs_begin_naming(resolver);

        if (!first->probed && resolver_is_idle(resolver)) {
                first->probed = true;
                TABLE_FOREACH(File *, file, &resolver->files.by_id)
                        if (EXCHANGE((*file)->names.has_grown, false))
                                places_rename(*file);
        }
        places_name(resolver, first->level);
        alarm_set(&syncs->alarm, first->deadline_ns, NAMING_MAX_NS / 10);

        bool is_named = places_are_named(&resolver->places, first->level);
        if (is_named)
                resolver->places.named_ns = clock_now_ns(CLOCK_MONOTONIC);
        return ((first->probed && resolver_is_idle(resolver) && is_named) ||
                clock_now_ns(CLOCK_MONOTONIC) >= first->deadline_ns) &&
               syncs_finish_first(syncs, !is_named);
}
