#include "daemon/collect/collector-round.h"

#include "proto/base/clock.h"

/* Two clocks that are read within this are taken as read at once, and a lesser change between them as noise. */
#define CLOCK_READING_NS (200 * NS_PER_USEC)
#define CLOCK_NOISE_NS (5 * NS_PER_MSEC)

/* Moves `*offset_ns` to how far `clock` is ahead of `base`, if that has really changed. */
static void follow_offset(uint64_t *offset_ns, clockid_t clock, clockid_t base) {
        uint64_t before = clock_now_ns(base), offset = clock_now_ns(clock) - before;

        if (clock_now_ns(base) - before > CLOCK_READING_NS && *offset_ns)
                return;
        if (!*offset_ns || offset - *offset_ns + CLOCK_NOISE_NS > 2 * CLOCK_NOISE_NS)
                *offset_ns = offset;
}

/* Time in suspend is a gap, not idle time. Nothing tells when it began: it is put in the middle. */
static void advance_window(Collector *collector, uint64_t now_ns) {
        Window *window = &collector->window;
        uint64_t slept_before_ns = collector->slept_ns, passed_ns = now_ns - window->end_ns;

        follow_offset(&window->unix_offset_ns, CLOCK_REALTIME, CLOCK_BOOTTIME);
        follow_offset(&collector->slept_ns, CLOCK_BOOTTIME, CLOCK_MONOTONIC);
        if (collector->slept_ns > slept_before_ns + CLOCK_NOISE_NS) {
                uint64_t gap_ns = MIN(collector->slept_ns - slept_before_ns, passed_ns);

                window_advance(window, window->end_ns + (passed_ns - gap_ns) / 2, &collector->timers.online);
                window_advance(window, window->end_ns + gap_ns, NULL);
        }
        window_advance(window, now_ns, &collector->timers.online);
}

void collector_doubt(Collector *collector) {
        processes_doubt(&collector->processes);
        kernel_names_forget(&collector->store.kernel, true);
}

/* The kernel throttles an event that fires too often between two scheduler ticks, and lifts that at the next. An idle
 * CPU has no such ticks, so it is throttled at any rate and for long; but work can hide in one jiffy of that at most.
 */
static void take_throttle(Collector *collector, const SidebandRecord *record, const PerfThrottle *throttle) {
        CpuLosses *losses = &collector->losses[record->cpu];

        if (throttle->header.type == PERF_RECORD_THROTTLE) {
                losses->throttled_ns = record->time_ns;
                losses->throttled_busy = throttle->tid != 0;
                return;
        }

        uint64_t since_ns = EXCHANGE(losses->throttled_ns, 0);
        uint64_t missed = MIN(record->time_ns - since_ns, clock_jiffy_ns()) * collector->window.frequency / NS_PER_SEC;
        if (since_ns && missed > 0 && (losses->throttled_busy || throttle->tid != 0))
                window_add_loss(&collector->window, MAX(record->time_ns, collector->previous_round_ns), record->cpu,
                                LOSS_THROTTLE, missed);
}

static void take_ksymbol(Collector *collector, const PerfKsymbol *symbol) {
        kernel_names_announce(&collector->store.kernel, symbol->start, symbol->size_bytes,
                              symbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? NULL : symbol->name);
}

static void take_sideband(Collector *collector, uint64_t until_ns) {
        const struct perf_event_header *header;
        SidebandRecord record;

        while ((header = timers_take(&collector->timers, until_ns, &record)))
                switch (header->type) {
                case PERF_RECORD_MMAP2:
                        processes_map(&collector->processes, (const PerfMmap *) header, record.time_ns);
                        break;
                case PERF_RECORD_FORK:
                        processes_fork(&collector->processes, (const PerfFork *) header, record.time_ns);
                        break;
                case PERF_RECORD_COMM:
                        if (header->misc & PERF_RECORD_MISC_COMM_EXEC)
                                processes_begin_exec(&collector->processes, (const PerfComm *) header, record.time_ns);
                        break;
                case PERF_RECORD_LOST:
                        collector_doubt(collector);
                        break;
                case PERF_RECORD_KSYMBOL:
                        take_ksymbol(collector, (const PerfKsymbol *) header);
                        break;
                case PERF_RECORD_THROTTLE:
                case PERF_RECORD_UNTHROTTLE:
                        take_throttle(collector, &record, (const PerfThrottle *) header);
                        break;
                default:
                        break;
                }
}

/* Hands a sample to its stream, and drops its references. */
static void deliver(Collector *collector, const Unfinished *sample, bool lost) {
        const Observation *observation = &sample->observation;
        const OpenStream *open = &collector->streams[sample->stream];

        if (sample->stream == STREAM_WINDOW) {
                if (lost)
                        window_add_loss(&collector->window, observation->time_ns, observation->cpu, LOSS_RESOLVER, 1);
                else
                        window_add(&collector->window, observation);
        } else if (open->stream.take && observation->time_ns >= open->opened_ns) { /* else its number's last user's */
                if (lost)
                        open->stream.lose(open->stream.userdata, LOSS_RESOLVER, 1);
                else
                        open->stream.take(open->stream.userdata, observation);
        }
        collector->n_samples++;
        store_unref(&collector->store, observation);
}

/* Returns false if it has to wait for the resolver. */
static bool take_sample(Collector *collector, const struct record_sample *record) {
        const char *user_stack = (const char *) (record + 1);
        Unfinished sample = { .stream = record->stream % STREAMS_MAX };
        Space *space;

        /* A sample that was on its way during the last round counts from there, as that time has been answered for. */
        sample.observation = (Observation){
                .time_ns = sample.stream == STREAM_WINDOW
                                   ? MAX((uint64_t) record->header.time_ns, collector->previous_round_ns)
                                   : record->header.time_ns,
                .value = record->value,
                .cpu = record->header.cpu,
                .actor = processes_identify(&collector->processes, &record->task, &space),
                .kernel_stack = store_add_kernel_stack(
                        &collector->store, (const __u64 *) (user_stack + record->user_bytes), record->n_kernel),
        };

        if (!space || !record->user_bytes)
                deliver(collector, &sample, false);
        else if (resolver_submit(collector->store.resolver, space, &record->task, (const void *) user_stack,
                                 record->user_bytes) >= 0)
                array_push(&collector->unfinished, sample);
        else if (collector->unfinished.n == 0)
                deliver(collector, &sample, true);
        else {
                store_unref(&collector->store, &sample.observation);
                return false;
        }
        return true;
}

int collector_locate(Collector *collector, uint32_t stream, uint32_t pid, uint64_t address, uint64_t value) {
        const LiveProcess *process = table_get(&collector->processes.by_pid, &pid);

        if (!process || !process->space)
                return -ESRCH;

        struct record_task task = { .pid = pid, .tid = pid, .uid = process->image->standing.uid };
        int r = resolver_submit_variable(collector->store.resolver, process->space, &task, address);
        if (r >= 0)
                array_push(&collector->unfinished,
                           (Unfinished){ { .time_ns = collector->streams[stream].opened_ns, .value = value }, stream });
        return r;
}

static void take_note(Collector *collector, const struct record_note *note) {
        const OpenStream *open = &collector->streams[note->stream % STREAMS_MAX];

        if (open->stream.note && note->header.time_ns >= open->opened_ns)
                open->stream.note(open->stream.userdata, note);
}

/* Returns false if the record has to wait. */
static bool take_record(Collector *collector, const struct record_header *header) {
        if (header->time_ns >= collector->round_ns)
                return false;

        take_sideband(collector, header->time_ns);
        if (header->type == RECORD_SAMPLE)
                collector->paused = !take_sample(collector, (const struct record_sample *) header);
        else if (header->type == RECORD_EXEC)
                processes_end_exec(&collector->processes, (const struct record_exec *) header);
        else if (header->type == RECORD_EXIT)
                processes_exit(&collector->processes, (const struct record_exit *) header);
        else if (header->type == RECORD_CGROUP)
                processes_name_cgroup(&collector->processes, (const struct record_cgroup *) header);
        else
                take_note(collector, (const struct record_note *) header);
        return !collector->paused;
}

int collector_take_record(void *userdata, void *record, size_t size_bytes) {
        Collector *collector = userdata;

        if (take_record(collector, record))
                return 0;
        array_append(&collector->held, record, size_bytes);
        return -EAGAIN;
}

/* How much a counter has grown. */
static uint64_t take_count(const Collector *collector, uint32_t index, uint64_t *counted) {
        uint64_t before = EXCHANGE(*counted, sampler_counter(collector->sampler, index));

        return *counted - before;
}

static void count_losses(Collector *collector) {
        uint64_t n;

        for (uint32_t cpu = 0; cpu < sampler_n_cpus(collector->sampler); cpu++) {
                if ((n = take_count(collector, COUNTER_WINDOW_LOST(cpu), &collector->losses[cpu].n_dropped)))
                        window_add_loss(&collector->window, collector->round_ns - 1, cpu, LOSS_BUFFER, n);
                if ((n = take_count(collector, COUNTER_WINDOW_SKIPPED(cpu), &collector->losses[cpu].n_skipped)))
                        window_add_loss(&collector->window, collector->round_ns - 1, cpu, LOSS_THROTTLE, n);
        }
        for (uint32_t number = STREAM_WINDOW + 1; number < STREAMS_MAX; number++) {
                OpenStream *open = &collector->streams[number];

                if (open->stream.take && (n = take_count(collector, COUNTER_STREAM_LOST(number), &open->n_lost)))
                        open->stream.lose(open->stream.userdata, LOSS_BUFFER, n);
        }
        if (take_count(collector, COUNTER_PROCESS_RECORDS_LOST, &collector->n_process_records_lost))
                collector->processes.check_living = true;
}

static void on_resolver_synced(void *userdata, bool names_are_late) {
        Collector *collector = userdata;

        collector->n_batches_done++;
        while (collector->syncs.n > 0 && collector->syncs.items[0]->batch == collector->n_batches_done) {
                Sync *sync = collector->syncs.items[0];

                array_remove(&collector->syncs, 0, 1);
                sync->names_are_late = names_are_late;
                sync->done(sync->userdata);
        }
}

/* All who waited for this round share one wait for the resolver. */
static void sync_resolver(Collector *collector) {
        unsigned detail = 0;
        bool any = false;

        ARRAY_FOREACH(sync, &collector->syncs)
                if ((*sync)->time_ns && !(*sync)->batch) {
                        (*sync)->batch = collector->n_batches_asked + 1;
                        detail |= (*sync)->detail;
                        any = true;
                }
        if (any) {
                collector->n_batches_asked++;
                resolver_sync(collector->store.resolver, detail, on_resolver_synced, collector);
        }
}

static void round_begin(Collector *collector) {
        collector->previous_round_ns = EXCHANGE(collector->round_ns, clock_now_ns(CLOCK_BOOTTIME));
        advance_window(collector, collector->round_ns);
        count_losses(collector);
        ARRAY_FOREACH(sync, &collector->syncs)
                (*sync)->time_ns = (*sync)->time_ns ?: collector->round_ns;
        timers_read(&collector->timers);
        timers_follow_hotplug(&collector->timers);
}

static void round_continue(Collector *collector) {
        if (collector->held.n == 0 || take_record(collector, (const void *) collector->held.items)) {
                collector->held.n = 0;
                sampler_read(collector->sampler);
        }
        if (!collector->paused) {
                take_sideband(collector, collector->round_ns);
                sync_resolver(collector);
        }
        resolver_flush(collector->store.resolver);
}

void collector_run_round(void *userdata) {
        Collector *collector = userdata;

        if (collector->paused && collector->unfinished.n > 0)
                return;
        if (EXCHANGE(collector->paused, false))
                alarm_set(&collector->round, ALARM_NOW, 0); /* the ring has been filling meanwhile */
        else
                round_begin(collector);
        round_continue(collector);
}

void collector_take_unwound(void *userdata, const Unwound *unwound) {
        Collector *collector = userdata;
        Unfinished sample = collector->unfinished.items[collector->n_finished++];

        if (collector->n_finished >= (collector->unfinished.n + 1) / 2)
                array_remove(&collector->unfinished, 0, EXCHANGE(collector->n_finished, 0));
        if (collector->paused && collector->unfinished.n == 0)
                alarm_set(&collector->round, ALARM_NOW, 0);

        if (!unwound->lost) {
                sample.observation.user_stack =
                        store_add_user_stack(&collector->store, unwound->places, unwound->n_places);
                sample.observation.cut = unwound->cut;
        }
        deliver(collector, &sample, unwound->lost);
        collector->n_unwound++;
}
