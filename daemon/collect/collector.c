/* The collector's life and settings. collector-round.c has its work. */
#include "daemon/collect/collector.h"

#include "daemon/collect/memory-probes.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define TICK_NS (950 * NS_PER_MSEC)
/* On a machine this idle, most of the daemon's cost is that of waking. */
#define QUIET_TICK_NS (4 * NS_PER_SEC)
#define QUIET_SAMPLES_PER_SECOND 5

DEFINE_CLEANUP(Collector *, collector_free)

static int on_ring_filling(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        collector_run_round(userdata);
        return 0;
}

static void plan_tick(Collector *collector) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC), passed_ns = now_ns - EXCHANGE(collector->ticked_ns, now_ns);
        uint64_t n_samples = EXCHANGE(collector->n_samples, 0);
        bool quiet = n_samples * NS_PER_SEC < QUIET_SAMPLES_PER_SECOND * MIN(passed_ns, QUIET_TICK_NS);

        alarm_set_after(&collector->tick, quiet ? QUIET_TICK_NS : TICK_NS);
}

static void on_tick(void *userdata) {
        Collector *collector = userdata;

        collector_run_round(collector);
        processes_sweep(&collector->processes, collector->paused ? collector->previous_round_ns : collector->round_ns);
        kernel_names_forget(&collector->timelines.store.kernel, false);
        for (const Stream *stream = collector->streams; stream < collector->streams + STREAMS_MAX; stream++)
                if (stream->tick)
                        stream->tick(stream->userdata);
        plan_tick(collector);
}

static void on_hint(void *userdata, pid_t pid, const struct process_hint *hint) {
        Collector *collector = userdata;

        if (collector_is_sampling(collector))
                processes_hint(&collector->processes, (uint32_t) pid, hint);
}

int collector_new(sd_event *event, const Config *config, Collector **ret_collector, Error *error) {
        _cleanup_(collector_freep) Collector *collector = memory_new(Collector, 1);
        ResolverHooks hooks = { .unwound = collector_take_unwound,
                                .hint = on_hint,
                                .collect = collector_run_round,
                                .userdata = collector };
        int r;

        collector->event = event;
        alarm_init(&collector->round, event, collector_run_round, collector);
        alarm_init(&collector->tick, event, on_tick, collector);
        collector->timelines = (Timelines){ STORE_INIT, config->window_bytes, .window_ns = config->window_ns };
        collector->processes = (Processes){ &collector->timelines,
                                            &collector->timers,
                                            { event, procfs_cgroup_hierarchy(), collector_run_round, collector } };
        processes_init(&collector->processes);

        if ((r = sampler_check_kernel(config->allow_unsafe_kernel, error)) < 0 || (r = procfs_check(error)) < 0)
                return r;
        r = sampler_new(config->frequency, collector->processes.reader.cgroup_hierarchy,
                        memory_programs_always_on(config), collector_take_record, collector, &collector->sampler,
                        error);
        if (r < 0)
                return r;
        r = resolver_new(event, config, NULL, &hooks, &collector->timelines.store.resolver, error);
        if (r < 0)
                return r;
        r = sd_event_add_io(event, &collector->ring_source, sampler_fd(collector->sampler), EPOLLIN | EPOLLET,
                            on_ring_filling, collector);
        if (r < 0)
                return error_set(error, r, "unsupported", "cannot watch the BPF ring buffer: %m");

        collector->timers = (Timers){ event, collector->sampler, on_ring_filling, collector };
        collector->timelines.store.kernel = (KernelNames){ sampler_kernel_name, collector->sampler };
        collector->losses = memory_new(CpuLosses, sampler_n_cpus(collector->sampler));
        alarm_set(&collector->tick, ALARM_NOW, 0);
        *ret_collector = TAKE_PTR(collector);
        return 0;
}

void collector_free(Collector *collector) {
        if (!collector)
                return;
        alarm_deinit(&collector->round);
        alarm_deinit(&collector->tick);
        sd_event_source_disable_unref(collector->ring_source);
        timers_stop(&collector->timers);
        QUEUE_FOREACH(sample, &collector->pending)
                store_unref(&collector->timelines.store, sample->observation.stack);
        processes_deinit(&collector->processes);
        if (collector->timelines.store.resolver)
                resolver_free(collector->timelines.store.resolver);
        timelines_deinit(&collector->timelines);
        sampler_free(collector->sampler);
        array_deinit(&collector->pending);
        array_deinit(&collector->syncs);
        free(collector->losses);
        free(collector);
}

int collector_set_frequency(Collector *collector, uint64_t frequency, Error *error) {
        int r;

        if (frequency && (r = sampler_follow_processes(collector->sampler, true, error)) < 0)
                return r;
        collector_run_round(collector);
        collector->processes.listed.n = 0;
        if (!frequency) {
                timers_stop(&collector->timers);
                return sampler_follow_processes(collector->sampler, false, error);
        }

        r = timers_start(&collector->timers, frequency, error);
        if (r < 0)
                return r;
        processes_invalidate(&collector->processes);
        kernel_names_forget(&collector->timelines.store.kernel, true);
        procfs_list(&collector->processes.listed);
        alarm_set(&collector->round, ALARM_NOW, 0);
        return 0;
}

void collector_configure(Collector *collector, const Config *config) {
        resolver_configure(collector->timelines.store.resolver, config);
        collector->timelines.max_bytes = config->window_bytes;
        collector->timelines.window_ns = config->window_ns;
}

void collector_sync(Collector *collector, Sync *sync) {
        collector_cancel_sync(collector, sync);
        sync->time_ns = sync->batch = 0;
        array_push(&collector->syncs, sync);
        /* A tick has a round in it, and brings the machine's figures up to date. */
        bool stale = clock_now_ns(CLOCK_MONOTONIC) > collector->ticked_ns + TICK_NS;
        alarm_set(stale ? &collector->tick : &collector->round, ALARM_NOW, 0);
}

void collector_cancel_sync(Collector *collector, Sync *sync) {
        array_remove_value(&collector->syncs, sync);
}

int collector_find_stream(const Collector *collector) {
        for (int number = STREAM_WAITS + 1; number < STREAMS_MAX; number++)
                if (!collector->streams[number].take)
                        return number;
        return -EBUSY;
}

void collector_open_stream(Collector *collector, uint32_t number, const Stream *stream) {
        collector->streams[number] = *stream;
        collector->streams[number].opened_ns = clock_now_ns(CLOCK_BOOTTIME);
        collector->streams[number].n_lost = sampler_counter(collector->sampler, COUNTER_STREAM_LOST(number));
}

void collector_close_stream(Collector *collector, uint32_t number) {
        collector->streams[number] = (Stream){};
}
