#include "daemon/instruments/waits/tracer.h"

#include "daemon/instruments/waits/kind.h"
#include "proto/base/clock.h"

#define NOTES_MAX 131072
/* A trace's first profile waits this long for a scan. */
#define SCAN_LATE_NS NS_PER_SEC
/* The kept trace reaches this far beyond the window, for an answer that is built a little after its request came. */
#define GRACE_NS (3 * NS_PER_SEC)
/* Well past the age at which the kernel sends a site's stack again. */
#define FORGET_NS (3 * WAIT_SITE_AGE_MAX_NS)

static Blame tracer_blame(Tracer *tracer) {
        return (Blame){ &tracer->sites, &tracer->locks };
}

static void on_lose(void *userdata, uint64_t time_ns, LossEntry loss) {
        const Tracer *tracer = userdata;

        ARRAY_FOREACH(trace, &tracer->traces)
                (*trace)->lost[loss.cause] += loss.count;
}

static void take_wait(Tracer *tracer, const struct record_wait *record) {
        const struct wait *wait = &record->wait;
        ThreadRef thread = sites_get(&tracer->sites, wait->site).thread;
        double weight = (double) record->weighed_ns / (double) MAX(wait->end_ns - wait->start_ns, 1ULL);
        bool is_new = false;
        uint32_t wants = 0;

        if (!thread)
                return on_lose(tracer, 0, (LossEntry){ .cause = LOSS_BUFFER, .count = 1 });
        sites_follow(&tracer->sites, wait, wait->end_ns);
        ARRAY_FOREACH(trace, &tracer->traces)
                if (trace_takes(*trace, wait->identity, thread, &is_new)) {
                        trace_add(*trace, tracer_blame(tracer), wait, weight);
                        wants |= trace_wants(*trace);
                }
        if (is_new)
                wait_probes_overrule(tracer->probes, wait->identity, wants);
}

static void take_release(Tracer *tracer, const struct record_release *record) {
        uint32_t offset = kind_guess(&record->wait).offset;
        uint64_t id = lock_id(record->wait.lock, offset);
        Release release = { record->wait.woken_ns, sites_get(&tracer->sites, record->wait.waker_site) };
        Lock *lock = locks_use(&tracer->locks, id, release.time_ns);

        if (lock) {
                lock->is_handed_on |= lock->last_woken && lock->last_woken == release.holder.thread;
                lock->last_woken = sites_get(&tracer->sites, record->wait.site).thread;
        }
        locks_release(&tracer->locks, id, record->alias.address ? lock_id(record->alias, offset) : 0, release);
}

static void take_notes(Tracer *tracer) {
        while (queue_first(&tracer->notes) && queue_first(&tracer->notes)->position <= tracer->collector->n_unwound) {
                Note note = queue_pop(&tracer->notes);

                if (note.head.header.type == RECORD_WAIT)
                        take_wait(tracer, &note.wait);
                else
                        take_release(tracer, &note.release);
        }
}

/* The process table must be as of the wait's time. */
static void follow_lock(Tracer *tracer, const struct wait *wait, uint64_t now_ns) {
        Store *store = &tracer->collector->timelines.store;

        if (wait->type < WAIT_FUTEX)
                return;

        uint64_t id = lock_id(wait->lock, kind_guess(wait).offset);
        Lock *lock = locks_use(&tracer->locks, id, now_ns);
        if (!lock || lock->name_asked)
                return;
        if (wait->type == WAIT_KERNEL_LOCK)
                lock->name.kernel_stack = store_add_kernel_stack(store, 0, &wait->lock.address, 1);
        lock->name_asked = wait->type != WAIT_FUTEX ||
                           collector_locate(tracer->collector, STREAM_WAITS, wait->pid, wait->lock.address, id) >= 0;
}

static void on_note(void *userdata, const struct record_note *record) {
        Tracer *tracer = userdata;
        Note note;

        if (record->header.type == RECORD_OBJECT)
                return sites_put_object(&tracer->sites, (const struct record_object *) record);
        if (queue_length(&tracer->notes) >= NOTES_MAX)
                return on_lose(tracer, 0, (LossEntry){ .cause = LOSS_RESOLVER, .count = 1 });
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
        if (observation->stack.thread)
                sites_put(&tracer->sites, observation->value, observation->stack, observation->time_ns);
        else
                locks_set_name(&tracer->locks, observation->value, observation->stack);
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

static void scan_run(void *userdata) {
        wait_probes_run_scan(((const Tracer *) userdata)->scan_fd);
}

static void tracer_scan(Tracer *tracer) {
        if (tracer->scan.is_running)
                return;
        tracer->scan_started_ns = clock_now_ns(CLOCK_BOOTTIME);
        tracer->scan_fd = wait_probes_open_scan(tracer->probes, tracer->unscanned_ns ?: tracer->scan_started_ns);
        if (tracer->scan_fd >= 0 && job_start(&tracer->scan, tracer->collector->event) >= 0)
                tracer->unscanned_ns = 0;
        else
                closep(&tracer->scan_fd);
}

static void on_scanned(void *userdata) {
        Tracer *tracer = userdata;

        closep(&tracer->scan_fd);
        tracer->n_scans_done++;
        if (tracer->unscanned_ns)
                tracer_scan(tracer);
}

static bool scan_is_late(const Tracer *tracer) {
        return tracer->scan.is_running && clock_now_ns(CLOCK_BOOTTIME) > tracer->scan_started_ns + SCAN_LATE_NS;
}

static void on_tick(void *userdata) {
        Tracer *tracer = userdata;
        const Collector *collector = tracer->collector;

        follow_threads(tracer, NULL);
        take_notes(tracer);

        const Note *oldest = queue_first(&tracer->notes);
        uint64_t done_ns = oldest ? oldest->head.header.time_ns : collector->previous_round_ns;
        sites_forget(&tracer->sites, done_ns - MIN(done_ns, FORGET_NS));
        locks_forget(&tracer->locks, done_ns - MIN(done_ns, FORGET_NS));
        if (tracer->kept.wants) {
                trace_flush(&tracer->kept, collector->round_ns);
                timeline_trim(&tracer->kept.timeline,
                              done_ns - MIN(done_ns, collector->timelines.window_ns + GRACE_NS));
        }
        tracer_scan(tracer);
        alarm_set_after(&tracer->tick, NS_PER_SEC);
}

static void tracer_set_scopes(Tracer *tracer) {
        struct wait_scope scopes[WAIT_SCOPES_MAX];

        for (size_t i = 0; i < tracer->traces.n; i++)
                scopes[i] = trace_scope(tracer->traces.items[i]);
        wait_probes_set_scopes(tracer->probes, scopes, tracer->traces.n);
}

static void tracer_stop(Tracer *tracer) {
        wait_probes_free(TAKE_PTR(tracer->probes));
        collector_close_stream(tracer->collector, STREAM_WAITS);
        alarm_clear(&tracer->tick);
        array_deinit(&tracer->notes);
        tracer->unscanned_ns = 0;
        sites_deinit(&tracer->sites);
        locks_deinit(&tracer->locks);
}

void tracer_init(Tracer *tracer) {
        tracer->scan = (Job){ scan_run, on_scanned, tracer };
        sites_init(&tracer->sites, &tracer->collector->processes);
        locks_init(&tracer->locks, &tracer->collector->timelines.store);
        alarm_init(&tracer->tick, tracer->collector->event, on_tick, tracer);
}

bool tracer_deinit(Tracer *tracer) {
        alarm_deinit(&tracer->tick);
        array_deinit(&tracer->traces);
        return job_wait(&tracer->scan, SCAN_LATE_NS / NS_PER_MSEC);
}

int tracer_add(Tracer *tracer, Trace *trace, WaitProbes *preloaded, Error *error) {
        int r;

        if (tracer->probes)
                wait_probes_free(preloaded);
        else {
                if (!preloaded &&
                    (r = wait_probes_new(tracer->collector->sampler, STREAM_WAITS, &preloaded, error)) < 0)
                        return r;
                tracer->probes = preloaded;
                collector_open_stream(tracer->collector, STREAM_WAITS, &(Stream){ tracer, on_stack, on_lose, on_note });
                alarm_set_after(&tracer->tick, NS_PER_SEC);
        }
        if (tracer->traces.n >= WAIT_SCOPES_MAX)
                return error_set(error, EBUSY, "limit", "%d traces of waits are running; try again when one has ended",
                                 WAIT_SCOPES_MAX);

        trace_init(trace, &tracer->collector->timelines);
        trace->first_scan = tracer->n_scans_done + 1 + tracer->scan.is_running;
        array_push(&tracer->traces, trace);
        tracer_set_scopes(tracer);
        tracer->unscanned_ns = tracer->unscanned_ns ?: trace->since_ns;
        tracer_scan(tracer);
        return 0;
}

/* With no scopes, a scan runs out quickly. */
void tracer_remove(Tracer *tracer, Trace *trace) {
        array_remove_value(&tracer->traces, trace);
        trace_deinit(trace);
        tracer_set_scopes(tracer);
        if (tracer->traces.n == 0)
                tracer_stop(tracer);
}

bool tracer_prepare(Tracer *tracer, Trace *trace) {
        trace->lacks_sleepers = tracer->n_scans_done < trace->first_scan;
        if (trace->lacks_sleepers && tracer->scan.is_running && !scan_is_late(tracer))
                return false;
        follow_threads(tracer, trace);
        return true;
}

Snapshot *tracer_read(Tracer *tracer, Trace *trace, Trace *source, Range range, uint64_t now_ns) {
        take_notes(tracer);

        Snapshot *snapshot = trace_read(trace, source, tracer_blame(tracer), range, now_ns);
        if (trace->lacks_sleepers || scan_is_late(tracer))
                profile_warn(snapshot->header, "partial",
                             "the search for threads that were already asleep is not done, so some may be missing",
                             "look for longer; if this stays, some process's memory is on a file system that hangs");
        if (trace->wants & WANT_LOCKS && !wait_probes_see_kernel_locks(tracer->probes))
                profile_warn(snapshot->header, "no-kernel-locks",
                             "this kernel does not report contention on its own locks", "that needs Linux 5.19");
        return snapshot;
}
