/* A round: records in time order, from the rings to the streams. */
#include "daemon/collect/collector.h"

#include <fcntl.h>

#include "proto/base/clock.h"
#include "proto/base/file.h"

/* Two clocks that are read within this are taken as read at once, and a lesser change between them as noise. */
#define CLOCK_READING_NS (200 * NS_PER_USEC)
#define CLOCK_NOISE_NS (5 * NS_PER_MSEC)
/* How long an answer waits for the names of new containers, and how often it looks. */
#define CONTAINERS_WAIT_NS (500 * NS_PER_MSEC)
#define CONTAINERS_POLL_NS (5 * NS_PER_MSEC)
/* Idle time is checked this often, and before an answer, unless that was just done: /proc/stat grows with the CPUs. */
#define IDLE_CHECK_NS (900 * NS_PER_MSEC)
#define IDLE_CHECK_MIN_NS_PER_CPU (25 * NS_PER_MSEC)
#define PROC_STAT_MAX_BYTES (4 * MIB)

/* Moves `*offset_ns` to how far `clock` is ahead of `base`, if that has really changed. */
static void follow_offset(uint64_t *offset_ns, clockid_t clock, clockid_t base) {
        uint64_t before = clock_now_ns(base), offset = clock_now_ns(clock) - before;

        if (clock_now_ns(base) - before > CLOCK_READING_NS && *offset_ns)
                return;
        if (!*offset_ns || offset - *offset_ns + CLOCK_NOISE_NS > 2 * CLOCK_NOISE_NS)
                *offset_ns = offset;
}

static void stream_lose(const Collector *collector, uint32_t number, uint64_t time_ns, uint32_t cpu, Loss cause,
                        uint64_t count) {
        const Stream *stream = &collector->streams[number];

        if (stream->lose && count > 0)
                stream->lose(stream->userdata, time_ns,
                             (LossEntry){ .cpu = (uint16_t) cpu, .cause = cause, .count = count });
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
        uint64_t missed = MIN(record->time_ns - since_ns, clock_jiffy_ns()) * collector->timers.frequency / NS_PER_SEC;
        if (!since_ns || (!losses->throttled_busy && throttle->tid == 0))
                return;
        losses->n_throttled += missed;
        stream_lose(collector, STREAM_WINDOW, MAX(record->time_ns, collector->previous_round_ns), record->cpu,
                    LOSS_THROTTLE, missed);
}

static void take_ksymbol(Collector *collector, const PerfKsymbol *symbol) {
        kernel_names_announce(&collector->timelines.store.kernel, symbol->start, symbol->size_bytes,
                              symbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? NULL : symbol->name);
}

/* Returns false if the parent is being read. The record is a copy, as the queue may move meanwhile. */
static bool take_fork(Collector *collector, PerfFork fork, uint64_t time_ns) {
        if (!fork.pid || fork.pid != fork.tid || fork.pid == fork.ppid)
                return true;
        if (!processes_fetch(&collector->processes, fork.ppid, 0)) {
                collector->held_fork = fork;
                collector->held_fork_ns = time_ns;
                return false;
        }
        processes_fork(&collector->processes, &fork, time_ns);

        const Stream *window = &collector->streams[STREAM_WINDOW];
        const LiveProcess *parent = table_get(&collector->processes.by_pid, &fork.ppid);
        if (parent && window->fork)
                window->fork(window->userdata, parent->stored, time_ns);
        return true;
}

/* Returns false if it has to wait for /proc. */
static bool take_sideband(Collector *collector, uint64_t until_ns) {
        const struct perf_event_header *header;
        SidebandRecord record;

        if (collector->held_fork_ns &&
            !take_fork(collector, collector->held_fork, EXCHANGE(collector->held_fork_ns, 0)))
                return false;
        while ((header = timers_take(&collector->timers, until_ns, &record)))
                switch (header->type) {
                case PERF_RECORD_MMAP2:
                        processes_map(&collector->processes, (const PerfMmap *) header, record.time_ns);
                        break;
                case PERF_RECORD_FORK:
                        if (!take_fork(collector, *(const PerfFork *) header, record.time_ns))
                                return false;
                        break;
                case PERF_RECORD_COMM:
                        if (header->misc & PERF_RECORD_MISC_COMM_EXEC)
                                processes_begin_exec(&collector->processes, (const PerfComm *) header, record.time_ns);
                        break;
                case PERF_RECORD_LOST:
                        processes_invalidate(&collector->processes);
                        kernel_names_forget(&collector->timelines.store.kernel, true);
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
        return true;
}

/* Hands a sample to its stream, and drops its references. */
static void deliver(Collector *collector, PendingSample *sample, bool lost) {
        Observation *observation = &sample->observation;
        const Stream *stream = &collector->streams[sample->stream];

        if (stream->take && observation->time_ns >= stream->opened_ns) { /* else it is of its number's last user */
                if (lost)
                        stream_lose(collector, sample->stream, observation->time_ns, observation->cpu, LOSS_RESOLVER,
                                    1);
                else
                        stream->take(stream->userdata, observation);
        }
        collector->n_samples++;
        store_unref(&collector->timelines.store, observation->stack);
}

/* Returns false if it has to wait for /proc or for the resolver. */
static bool take_sample(Collector *collector, const struct record_sample *record) {
        const char *user_stack = (const char *) (record + 1);
        const __u64 *kernel_stack = (const __u64 *) (user_stack + record->user_bytes);
        const char *first = record->title_bytes ? (const char *) (kernel_stack + record->n_kernel) : "";
        const struct record_task *task = &record->task;
        PendingSample sample = { { record->header.time_ns, record->value, record->header.cpu },
                                 record->stream % STREAMS_MAX,
                                 task->uid };
        ThreadStack *stack = &sample.observation.stack;
        Store *store = &collector->timelines.store;
        Space *space;

        if (!processes_fetch(&collector->processes, task->pid, task->start_ns))
                return false;

        /* A sample that was on its way during the last round counts from there, as that time has been answered for. */
        if (sample.observation.time_ns >= collector->streams[sample.stream].opened_ns)
                sample.observation.time_ns = MAX(sample.observation.time_ns, collector->previous_round_ns);
        stack->thread = processes_identify(&collector->processes, task, first, &space);
        stack->kernel_stack = store_add_kernel_stack(store, task->uid, kernel_stack, record->n_kernel);

        if (!space || !record->user_bytes)
                deliver(collector, &sample, false);
        else if (resolver_submit(store->resolver, space, task, record->header.time_ns, (const void *) user_stack,
                                 record->user_bytes) >= 0)
                array_push(&collector->pending, sample);
        else if (queue_length(&collector->pending) == 0)
                deliver(collector, &sample, true);
        else {
                store_unref(store, *stack);
                collector->resolver_is_full = true;
                return false;
        }
        return true;
}

int collector_locate(Collector *collector, uint32_t stream, uint32_t pid, uint64_t address, uint64_t value) {
        const LiveProcess *process = table_get(&collector->processes.by_pid, &pid);

        if (!process || !process->space)
                return -ESRCH;

        struct record_task task = { .pid = pid,
                                    .tid = pid,
                                    .uid = stored_process(collector->timelines.store.items, process->stored).uid };
        int r = resolver_submit_variable(collector->timelines.store.resolver, process->space, &task, address);
        if (r >= 0)
                array_push(&collector->pending,
                           (PendingSample){ { collector->streams[stream].opened_ns, value }, stream, task.uid });
        return r;
}

static void take_note(Collector *collector, const struct record_note *note) {
        const Stream *stream = &collector->streams[note->stream % STREAMS_MAX];

        if (stream->note && note->header.time_ns >= stream->opened_ns)
                stream->note(stream->userdata, note);
}

/* Returns false if it has to wait for /proc. */
static bool take_task_note(Collector *collector, const struct record_task_note *record) {
        const Stream *stream = &collector->streams[record->note.stream % STREAMS_MAX];

        if (!processes_fetch(&collector->processes, record->task.pid, record->task.start_ns))
                return false;

        ThreadRef thread = processes_identify(&collector->processes, &record->task, "", &(Space *){ NULL });
        if (stream->task_note)
                stream->task_note(stream->userdata, record, thread);
        store_unref_item(&collector->timelines.store, ITEM_THREAD, thread);
        return true;
}

bool collector_take_record(void *userdata, const struct record_header *header) {
        Collector *collector = userdata;

        if (header->time_ns >= collector->round_ns)
                return false;

        if (!take_sideband(collector, header->time_ns))
                collector->paused = true;
        else if (header->type == RECORD_SAMPLE)
                collector->paused = !take_sample(collector, (const struct record_sample *) header);
        else if (header->type == RECORD_EXEC)
                processes_end_exec(&collector->processes, (const struct record_exec *) header);
        else if (header->type == RECORD_EXIT)
                processes_exit(&collector->processes, (const struct record_exit *) header);
        else if (header->type == RECORD_CGROUP)
                processes_name_cgroup(&collector->processes, (const struct record_cgroup *) header);
        else if (header->type == RECORD_SIZE)
                collector->paused = !take_task_note(collector, (const struct record_task_note *) header);
        else
                take_note(collector, (const struct record_note *) header);
        return !collector->paused;
}

/* How much a counter has grown. */
static uint64_t take_count(const Collector *collector, uint32_t index, uint64_t *counted) {
        uint64_t before = EXCHANGE(*counted, sampler_counter(collector->sampler, index));

        return *counted - before;
}

static void count_losses(Collector *collector) {
        uint64_t time_ns = collector->round_ns - 1;

        for (uint32_t cpu = 0; cpu < sampler_n_cpus(collector->sampler); cpu++) {
                stream_lose(collector, STREAM_WINDOW, time_ns, cpu, LOSS_BUFFER,
                            take_count(collector, COUNTER_WINDOW_LOST(cpu), &collector->losses[cpu].n_dropped));
                stream_lose(collector, STREAM_WINDOW, time_ns, cpu, LOSS_THROTTLE,
                            take_count(collector, COUNTER_WINDOW_SKIPPED(cpu), &collector->losses[cpu].n_skipped));
        }
        for (uint32_t number = STREAM_WINDOW + 1; number < STREAMS_MAX; number++)
                if (collector->streams[number].take)
                        stream_lose(
                                collector, number, time_ns, ENTRY_NO_CPU, LOSS_BUFFER,
                                take_count(collector, COUNTER_STREAM_LOST(number), &collector->streams[number].n_lost));
        if (take_count(collector, COUNTER_PROCESS_RECORDS_LOST, &collector->n_process_records_lost))
                collector->processes.check_living = true;
}

static void check_idle(Collector *collector) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC), resting_ns;
        const Timers *timers = &collector->timers;
        uint64_t interval_ns = collector->syncs.n > 0 ? timers->online.n * IDLE_CHECK_MIN_NS_PER_CPU : IDLE_CHECK_NS;
        _cleanup_free_ char *text = NULL;
        uint32_t cpu;

        /* If this thread had to wait in between, the counters are not of that time. */
        if (!timers->cpus || now_ns < collector->idle_checked_ns + interval_ns ||
            file_read(AT_FDCWD, "/proc/stat", PROC_STAT_MAX_BYTES, &text, NULL) < 0 ||
            clock_now_ns(CLOCK_MONOTONIC) > now_ns + CLOCK_NOISE_NS)
                return;
        collector->idle_checked_ns = now_ns;

        for (const char *rest = text; (rest = idle_parse_cpu(rest, &cpu, &resting_ns));) {
                if (cpu >= sampler_n_cpus(collector->sampler) || !timers->cpus[cpu].ring)
                        continue;

                uint64_t n_ticks = sampler_counter(collector->sampler, COUNTER_WINDOW_BUSY(cpu)) +
                                   collector->losses[cpu].n_skipped + collector->losses[cpu].n_throttled;
                uint64_t stalled_ns =
                        idle_check_add(&timers->cpus[cpu].idle, (IdleReading){ now_ns, resting_ns, n_ticks },
                                       NS_PER_SEC / timers->frequency);
                for (const Stream *stream = collector->streams; stream < collector->streams + STREAMS_MAX; stream++)
                        if (stalled_ns && stream->stall && stream->opened_ns < collector->round_ns)
                                stream->stall(stream->userdata, collector->round_ns - 1, cpu,
                                              MIN(stalled_ns, collector->round_ns - stream->opened_ns));
        }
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
        bool any = false, with_names = false;

        ARRAY_FOREACH(sync, &collector->syncs)
                if ((*sync)->time_ns && !(*sync)->batch) {
                        if (!any && containers_are_busy(&collector->processes.containers) &&
                            collector->round_ns < (*sync)->time_ns + CONTAINERS_WAIT_NS)
                                return alarm_set_after(&collector->round, CONTAINERS_POLL_NS);
                        (*sync)->batch = collector->n_batches_asked + 1;
                        detail |= (*sync)->detail;
                        with_names |= !(*sync)->skips_names;
                        any = true;
                }
        if (any) {
                collector->n_batches_asked++;
                resolver_sync(collector->timelines.store.resolver, with_names, detail, on_resolver_synced, collector);
        }
}

static void round_begin(Collector *collector) {
        uint64_t slept_ns = collector->slept_ns;

        collector->previous_round_ns = EXCHANGE(collector->round_ns, clock_now_ns(CLOCK_BOOTTIME));
        follow_offset(&collector->timelines.unix_offset_ns, CLOCK_REALTIME, CLOCK_BOOTTIME);
        follow_offset(&collector->slept_ns, CLOCK_BOOTTIME, CLOCK_MONOTONIC);
        slept_ns = collector->slept_ns > slept_ns + CLOCK_NOISE_NS ? collector->slept_ns - slept_ns : 0;
        for (const Stream *stream = collector->streams; stream < collector->streams + STREAMS_MAX; stream++)
                if (stream->round)
                        stream->round(stream->userdata, collector->round_ns, slept_ns);

        count_losses(collector);
        ARRAY_FOREACH(sync, &collector->syncs)
                (*sync)->time_ns = (*sync)->time_ns ?: collector->round_ns;
        timers_read(&collector->timers);
        timers_follow_hotplug(&collector->timers);
        check_idle(collector);
}

/* The processes that were there first are read a few in each round, so that a large host answers at once. */
static void round_continue(Collector *collector) {
        sampler_read(collector->sampler);
        collector->paused = collector->paused || !take_sideband(collector, collector->round_ns);
        if (!collector->paused) {
                sync_resolver(collector);
                collector->paused = !processes_fetch_listed(&collector->processes);
        }
        resolver_flush(collector->timelines.store.resolver);
}

void collector_run_round(void *userdata) {
        Collector *collector = userdata;

        if (collector->processes.reader.running ||
            (collector->resolver_is_full && queue_length(&collector->pending) > 0))
                return;
        collector->resolver_is_full = false;
        if (collector->paused || collector->processes.listed.n > 0)
                alarm_set(&collector->round, ALARM_NOW, 0); /* after a pause, as the ring has been filling */
        if (!EXCHANGE(collector->paused, false))
                round_begin(collector);
        round_continue(collector);
}

void collector_take_unwound(void *userdata, const Unwound *unwound) {
        Collector *collector = userdata;
        PendingSample sample = queue_pop(&collector->pending);

        if (collector->resolver_is_full && queue_length(&collector->pending) == 0)
                alarm_set(&collector->round, ALARM_NOW, 0);
        if (!unwound->lost) {
                sample.observation.stack.user_stack = store_add_user_stack(&collector->timelines.store, sample.uid,
                                                                           unwound->places, unwound->n_places);
                sample.observation.stack.cut = unwound->cut;
        }
        deliver(collector, &sample, unwound->lost);
        collector->n_unwound++;
}
