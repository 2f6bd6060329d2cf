#include "daemon/instruments/waits/tracer.h"

#include "daemon/collect/collector-round.h"
#include "daemon/instruments/waits/kind.h"
#include "proto/base/clock.h"

#define NOTES_MAX 131072
#define RESCAN_NS (20 * NS_PER_MSEC)
#define SCAN_PATIENCE_NS (50 * NS_PER_MSEC)
#define SCAN_LATE_NS NS_PER_SEC
/* Well past the age at which the kernel sends a site's stack again. */
#define FORGET_NS (3 * WAIT_SITE_AGE_MAX_NS)

static Blame tracer_blame(Tracer *tracer) {
        return (Blame){ &tracer->sites, &tracer->locks };
}

static void on_lose(void *userdata, Loss cause, uint64_t count) {
        const Tracer *tracer = userdata;

        ARRAY_FOREACH(trace, &tracer->traces)
                trace_lose(*trace, cause, count);
}

static void take_wait(Tracer *tracer, const struct record_wait *record) {
        const struct wait *wait = &record->wait;
        ActorRef actor = sites_get(&tracer->sites, wait->site).actor;
        double weight = (double) record->weighed_ns / (double) MAX(wait->end_ns - wait->start_ns, 1ULL);
        bool is_new = false;
        uint32_t wants = 0;

        if (!actor)
                return on_lose(tracer, LOSS_BUFFER, 1);
        sites_follow(&tracer->sites, wait, wait->end_ns);
        ARRAY_FOREACH(trace, &tracer->traces)
                if (trace_takes(*trace, wait->identity, actor, &is_new)) {
                        trace_add(*trace, tracer_blame(tracer), wait, weight);
                        wants |= (*trace)->wants | ((*trace)->access.sees_all ? WANT_ANY_WAKER : 0);
                }
        if (is_new)
                wait_probes_overrule(tracer->probes, wait->identity, wants);
}

static void take_release(Tracer *tracer, const struct record_release *record) {
        uint32_t offset = kind_guess(&record->wait).offset;

        locks_release(&tracer->locks, lock_id(record->wait.lock, offset),
                      record->alias.address ? lock_id(record->alias, offset) : 0,
                      (Release){ record->wait.woken_ns, sites_get(&tracer->sites, record->wait.waker_site) });
}

static void take_notes(Tracer *tracer) {
        for (; tracer->n_notes_taken < tracer->notes.n; tracer->n_notes_taken++) {
                const Note *note = &tracer->notes.items[tracer->n_notes_taken];

                if (note->position > tracer->collector->n_unwound)
                        break;
                if (note->head.header.type == RECORD_WAIT)
                        take_wait(tracer, &note->wait);
                else
                        take_release(tracer, &note->release);
        }
        if (tracer->n_notes_taken >= (tracer->notes.n + 1) / 2)
                array_remove(&tracer->notes, 0, EXCHANGE(tracer->n_notes_taken, 0));
}

/* The process table must be as of the wait's time. */
static void follow_lock(Tracer *tracer, const struct wait *wait, uint64_t now_ns) {
        Store *store = &tracer->collector->store;

        if (wait->type != WAIT_FUTEX && wait->type != WAIT_KERNEL_LOCK)
                return;

        uint64_t id = lock_id(wait->lock, kind_guess(wait).offset);
        Lock *lock = locks_use(&tracer->locks, id, now_ns);
        if (!lock || lock->name_asked)
                return;
        if (wait->type == WAIT_KERNEL_LOCK)
                lock->name.kernel_stack = store_add_kernel_stack(store, &wait->lock.address, 1);
        lock->name_asked = wait->type == WAIT_KERNEL_LOCK ||
                           collector_locate(tracer->collector, tracer->stream, wait->pid, wait->lock.address, id) >= 0;
}

static void on_note(void *userdata, const struct record_note *record) {
        Tracer *tracer = userdata;
        Note note;

        if (tracer->notes.n - tracer->n_notes_taken >= NOTES_MAX)
                return on_lose(tracer, LOSS_RESOLVER, 1);
        if (record->header.type == RECORD_WAIT) {
                note.wait = *(const struct record_wait *) record;
                follow_lock(tracer, &note.wait.wait, record->header.time_ns);
        } else
                note.release = *(const struct record_release *) record;
        note.position = collector_position(tracer->collector);
        array_push(&tracer->notes, note);
        take_notes(tracer);
}

static void on_stack(void *userdata, const Observation *observation) {
        Tracer *tracer = userdata;

        take_notes(tracer);
        if (observation->actor)
                sites_put(&tracer->sites, observation->value, party_of(observation), observation->time_ns);
        else
                locks_set_name(&tracer->locks, observation->value, party_of(observation));
}

static void follow_wait(Tracer *tracer, Trace *trace, const struct wait *wait, uint64_t now_ns) {
        sites_follow(&tracer->sites, wait, now_ns);
        if (wait->start_ns && !tracer->collector->paused)
                follow_lock(tracer, wait, now_ns);
        if (wait->start_ns && !wait->end_ns && trace)
                trace_add_unended(trace, wait, now_ns);
}

/* Keeps what the waits that are going on will need at their end, and gives them to `trace` unless that is NULL. */
static void follow_threads(Tracer *tracer, Trace *trace) {
        _cleanup_(array_cleanup) WaitThreads threads = wait_probes_read_threads(tracer->probes);
        uint64_t now_ns = clock_now_ns(CLOCK_BOOTTIME);

        collector_run_round(tracer->collector);
        ARRAY_FOREACH(thread, &threads) {
                follow_wait(tracer, trace, &thread->sleep, now_ns);
                follow_wait(tracer, trace, &thread->kernel_lock, now_ns);
        }
}

static void tracer_scan(Tracer *tracer) {
        if (wait_probes_scan(tracer->probes, tracer->unscanned_ns ?: clock_now_ns(CLOCK_BOOTTIME)))
                tracer->unscanned_ns = 0;
        alarm_set_after(&tracer->tick, tracer->unscanned_ns ? RESCAN_NS : NS_PER_SEC);
}

static void on_tick(void *userdata) {
        Tracer *tracer = userdata;
        const Collector *collector = tracer->collector;

        if (!tracer->unscanned_ns || wait_probes_await_scan(tracer->probes, 0) > SCAN_LATE_NS) {
                follow_threads(tracer, NULL);
                take_notes(tracer);

                uint64_t done_ns = tracer->n_notes_taken < tracer->notes.n
                                           ? tracer->notes.items[tracer->n_notes_taken].head.header.time_ns
                                           : collector->previous_round_ns;
                sites_forget(&tracer->sites, done_ns - MIN(done_ns, FORGET_NS));
                locks_forget(&tracer->locks, done_ns - MIN(done_ns, FORGET_NS));
                if (tracer->kept.wants)
                        trace_expire(&tracer->kept, window_oldest_ns(&collector->window));
                tracer->unscanned_ns = 0;
        }
        tracer_scan(tracer);
}

static void tracer_set_scopes(Tracer *tracer) {
        struct wait_scope scopes[WAIT_SCOPES_MAX];

        for (size_t i = 0; i < tracer->traces.n; i++)
                scopes[i] = trace_scope(tracer->traces.items[i]);
        wait_probes_set_scopes(tracer->probes, scopes, tracer->traces.n);
}

static void tracer_stop(Tracer *tracer) {
        wait_probes_free(TAKE_PTR(tracer->probes));
        collector_close_stream(tracer->collector, tracer->stream);
        alarm_clear(&tracer->tick);
        array_deinit(&tracer->notes);
        tracer->n_notes_taken = tracer->unscanned_ns = 0;
        sites_deinit(&tracer->sites);
        locks_deinit(&tracer->locks);
}

static int tracer_start(Tracer *tracer, Error *error) {
        Stream stream = { .take = on_stack, .lose = on_lose, .note = on_note, .userdata = tracer };
        int r = collector_open_stream(tracer->collector, &stream);

        if (r < 0)
                return error_set(error, r, "limit", "too many recordings are running; try again when one has ended");
        tracer->stream = (uint32_t) r;
        r = wait_probes_new(tracer->collector->sampler, tracer->stream, &tracer->probes, error);
        if (r < 0)
                tracer_stop(tracer);
        return r;
}

void tracer_init(Tracer *tracer, Collector *collector) {
        *tracer = (Tracer){ collector };
        sites_init(&tracer->sites, &collector->processes);
        locks_init(&tracer->locks, &collector->store);
        alarm_init(&tracer->tick, collector->event, on_tick, tracer);
}

void tracer_deinit(Tracer *tracer) {
        tracer_keep(tracer, false, NULL);
        alarm_deinit(&tracer->tick);
        array_deinit(&tracer->traces);
}

int tracer_keep(Tracer *tracer, bool keep, Error *error) {
        int r = 0;

        if (keep && !tracer->kept.wants) {
                tracer->kept = (Trace){ .access.sees_all = true,
                                        .wants = WANT_LOCKS | WANT_SLEEPS,
                                        .detail = DETAIL_CPU,
                                        .is_kept = true };
                r = tracer_add(tracer, &tracer->kept, error);
        } else if (!keep && tracer->kept.wants)
                tracer_remove(tracer, &tracer->kept);
        if (!keep || r < 0)
                tracer->kept.wants = 0;
        return r;
}

int tracer_add(Tracer *tracer, Trace *trace, Error *error) {
        int r;

        if (tracer->traces.n >= WAIT_SCOPES_MAX)
                return error_set(error, EBUSY, "limit", "%d traces of waits are running; try again when one has ended",
                                 WAIT_SCOPES_MAX);
        if (!tracer->probes && (r = tracer_start(tracer, error)) < 0)
                return r;

        trace->unix_offset_ns = &tracer->collector->window.unix_offset_ns;
        trace_init(trace, &tracer->collector->store);
        array_push(&tracer->traces, trace);
        tracer_set_scopes(tracer);
        tracer->unscanned_ns = tracer->unscanned_ns ?: trace->since_ns;
        wait_probes_await_scan(tracer->probes, SCAN_PATIENCE_NS);
        tracer_scan(tracer);
        return 0;
}

void tracer_remove(Tracer *tracer, Trace *trace) {
        for (size_t i = tracer->traces.n; i-- > 0;)
                if (tracer->traces.items[i] == trace)
                        array_remove(&tracer->traces, i, 1);
        trace_deinit(trace);
        if (tracer->traces.n > 0)
                tracer_set_scopes(tracer);
        else
                tracer_stop(tracer);
}

size_t tracer_count_of_user(const Tracer *tracer, uid_t uid) {
        size_t n = 0;

        ARRAY_FOREACH(trace, &tracer->traces)
                n += (*trace)->access.uid == uid;
        return n;
}

void tracer_prepare(Tracer *tracer, Trace *trace) {
        if (trace->read_ns == trace->since_ns)
                wait_probes_await_scan(tracer->probes, SCAN_PATIENCE_NS);
        follow_threads(tracer, trace);
}

static Profile *tracer_export(Tracer *tracer, Trace *trace, const Trace *source, ChargesRange range) {
        range.unix_offset_ns = *trace->unix_offset_ns;
        range.locks = trace->wants & WANT_LOCKS;
        range.sleeps = trace->wants & WANT_SLEEPS;
        take_notes(tracer);

        Profile *profile = trace_export(trace, source, tracer_blame(tracer), &range);
        if (wait_probes_await_scan(tracer->probes, 0) > SCAN_LATE_NS)
                profile_warn(profile, "partial",
                             "the search for threads that were already asleep is not done, so some may be missing",
                             "look for longer; if this stays, some process's memory is on a file system that hangs");
        if (range.locks && !wait_probes_see_kernel_locks(tracer->probes))
                profile_warn(profile, "no-kernel-locks", "this kernel does not report contention on its own locks",
                             "that needs Linux 5.19");
        return profile;
}

Profile *tracer_read(Tracer *tracer, Trace *trace, uint64_t now_ns) {
        return tracer_export(tracer, trace, trace, (ChargesRange){ EXCHANGE(trace->read_ns, now_ns), now_ns });
}

Profile *tracer_read_past(Tracer *tracer, Trace *trace, const Query *query, uint64_t now_ns) {
        const Window *window = &tracer->collector->window;
        uint64_t offset_ns = window->unix_offset_ns, end_ns = now_ns;
        uint64_t start_ns = MAX(window_start_ns(window, now_ns), query->since_ns - MIN(query->since_ns, offset_ns));

        if (query->until_ns)
                end_ns = MIN(end_ns, query->until_ns - MIN(query->until_ns, offset_ns));
        if (query->last_ns)
                start_ns = MAX(start_ns, end_ns - MIN(end_ns, query->last_ns));

        /* Short waits are kept by the second. */
        start_ns = MAX(start_ns - MIN((start_ns + offset_ns) % NS_PER_SEC, start_ns), tracer->kept.since_ns);
        end_ns = CLAMP(end_ns + NS_PER_SEC - 1 - (end_ns + offset_ns - 1) % NS_PER_SEC, MIN(start_ns, now_ns), now_ns);
        trace->since_ns = MIN(start_ns, end_ns);
        trace->read_ns = now_ns;

        ChargesRange range = { trace->since_ns, end_ns, .clips = true };
        range.step_ns = query->step_ns ? MAX(query->step_ns - query->step_ns % NS_PER_SEC, NS_PER_SEC) : 0;
        return tracer_export(tracer, trace, &tracer->kept, range);
}
