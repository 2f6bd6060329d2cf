/* The collector's life and settings. collector-round.c has its work. */
#include "daemon/collect/collector.h"

#include "daemon/collect/collector-round.h"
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
        uint64_t n_samples = collector->n_samples - EXCHANGE(collector->n_samples_ticked, collector->n_samples);
        bool quiet = n_samples * NS_PER_SEC < QUIET_SAMPLES_PER_SECOND * MIN(passed_ns, QUIET_TICK_NS);

        alarm_set_after(&collector->tick, quiet ? QUIET_TICK_NS : TICK_NS);
}

static void on_tick(void *userdata) {
        Collector *collector = userdata;

        collector_run_round(collector);
        if (!collector->paused)
                processes_sweep(&collector->processes, collector->round_ns);
        kernel_names_forget(&collector->store.kernel, false);
        if (collector_is_sampling(collector)) {
                Span span = figures_read(&collector->figures, clock_now_ns(CLOCK_BOOTTIME));

                window_set_figures(&collector->window, &span);
        }
        plan_tick(collector);
}

/* The processes that were there first are read between other work, so that a large host answers at once. */
static void on_read_proc(void *userdata) {
        Collector *collector = userdata;

        collector_run_round(collector);
        if (collector_is_sampling(collector) && processes_read_some(&collector->processes))
                alarm_set(&collector->read_proc, ALARM_NOW, 0);
}

static void on_hint(void *userdata, pid_t pid, const struct process_hint *hint) {
        const Collector *collector = userdata;

        if (collector_is_sampling(collector))
                sampler_hint(collector->sampler, pid, hint);
}

static ResolverSettings resolver_settings(const Config *config) {
        return (ResolverSettings){
                .state_dir = config->state_dir,
                .debug_dirs = config->debug_dirs,
                .debuginfod_urls = config->debuginfod_urls,
        };
}

static void window_configure(Window *window, const Config *config) {
        window->length_ns = config->window_ns;
        window->max_bytes = config->window_bytes;
}

int collector_new(sd_event *event, const Config *config, Collector **ret_collector, Error *error) {
        _cleanup_(collector_freep) Collector *collector = memory_new(Collector, 1);
        ResolverHooks hooks = { .unwound = collector_take_unwound, .hint = on_hint, .userdata = collector };
        ResolverSettings settings = resolver_settings(config);
        int r;

        collector->event = event;
        alarm_init(&collector->round, event, collector_run_round, collector);
        alarm_init(&collector->tick, event, on_tick, collector);
        alarm_init(&collector->read_proc, event, on_read_proc, collector);
        processes_init(&collector->processes, &collector->store, &collector->timers, &collector->window.unix_offset_ns);

        if ((r = sampler_check_kernel(config->allow_unsafe_kernel, error)) < 0 || (r = procfs_check(error)) < 0)
                return r;
        r = sampler_new(config->frequency, collector->processes.cgroup_hierarchy, collector_take_record, collector,
                        &collector->sampler, error);
        if (r < 0)
                return r;
        r = resolver_new(event, &settings, &hooks, &collector->store.resolver, error);
        if (r < 0)
                return r;
        r = sd_event_add_io(event, &collector->ring_source, sampler_fd(collector->sampler), EPOLLIN | EPOLLET,
                            on_ring_filling, collector);
        if (r < 0)
                return error_set(error, r, "unsupported", "cannot watch the BPF ring buffer: %m");

        collector->timers = (Timers){ event, collector->sampler, on_ring_filling, collector };
        collector->store.kernel = (KernelNames){ sampler_kernel_name, collector->sampler };
        collector->losses = memory_new(CpuLosses, sampler_n_cpus(collector->sampler));
        collector->window.store = &collector->store;
        collector->window.frequency = config->frequency;
        window_configure(&collector->window, config);
        figures_init(&collector->figures, collector->sampler);
        alarm_set(&collector->tick, ALARM_NOW, 0);
        *ret_collector = TAKE_PTR(collector);
        return 0;
}

void collector_free(Collector *collector) {
        if (!collector)
                return;
        alarm_deinit(&collector->round);
        alarm_deinit(&collector->tick);
        alarm_deinit(&collector->read_proc);
        sd_event_source_disable_unref(collector->ring_source);
        timers_stop(&collector->timers);
        for (size_t i = collector->n_finished; i < collector->unfinished.n; i++)
                store_unref(&collector->store, &collector->unfinished.items[i].observation);
        window_deinit(&collector->window);
        processes_deinit(&collector->processes);
        if (collector->store.resolver)
                resolver_free(collector->store.resolver);
        store_deinit(&collector->store);
        figures_deinit(&collector->figures);
        sampler_free(collector->sampler);
        array_deinit(&collector->held);
        array_deinit(&collector->unfinished);
        array_deinit(&collector->syncs);
        free(collector->losses);
        free(collector);
}

int collector_set_sampling(Collector *collector, bool sampling, Error *error) {
        int r;

        if (sampling == collector_is_sampling(collector))
                return 0;
        if (sampling && (r = sampler_follow_processes(collector->sampler, true, error)) < 0)
                return r;
        collector_run_round(collector);
        if (!sampling) {
                timers_stop(&collector->timers);
                return sampler_follow_processes(collector->sampler, false, error);
        }

        r = timers_start(&collector->timers, collector->window.frequency, error);
        if (r < 0)
                return r;
        window_advance(&collector->window, clock_now_ns(CLOCK_BOOTTIME), NULL);
        if (collector->window.slices.n == 0)
                window_reset(&collector->window, collector->window.end_ns);
        collector_doubt(collector);
        processes_list(&collector->processes);
        alarm_set(&collector->read_proc, ALARM_NOW, 0);

        Span levels = figures_restart(&collector->figures, collector->window.end_ns);
        window_set_figures(&collector->window, &levels);
        return 0;
}

int collector_set_frequency(Collector *collector, uint64_t frequency, Error *error) {
        bool sampling = collector_is_sampling(collector);

        collector_set_sampling(collector, false, error);
        window_reset(&collector->window, collector->window.end_ns);
        collector->window.frequency = frequency;
        return collector_set_sampling(collector, sampling, error);
}

void collector_configure(Collector *collector, const Config *config) {
        ResolverSettings settings = resolver_settings(config);

        resolver_configure(collector->store.resolver, &settings);
        window_configure(&collector->window, config);
}

void collector_sync(Collector *collector, Sync *sync) {
        sync->time_ns = sync->batch = 0;
        array_push(&collector->syncs, sync);
        /* A tick has a round in it, and brings the machine's figures up to date. */
        bool stale = clock_now_ns(CLOCK_MONOTONIC) > collector->ticked_ns + TICK_NS;
        alarm_set(stale ? &collector->tick : &collector->round, ALARM_NOW, 0);
}

void collector_cancel_sync(Collector *collector, Sync *sync) {
        for (size_t i = collector->syncs.n; i-- > 0;)
                if (collector->syncs.items[i] == sync)
                        array_remove(&collector->syncs, i, 1);
}

int collector_open_stream(Collector *collector, const Stream *stream) {
        for (uint32_t number = STREAM_WINDOW + 1; number < STREAMS_MAX; number++)
                if (!collector->streams[number].stream.take) {
                        collector->streams[number] = (OpenStream){
                                .stream = *stream,
                                .opened_ns = clock_now_ns(CLOCK_BOOTTIME),
                                .n_lost = sampler_counter(collector->sampler, COUNTER_STREAM_LOST(number)),
                        };
                        return (int) number;
                }
        return -EBUSY;
}

void collector_close_stream(Collector *collector, uint32_t number) {
        collector->streams[number] = (OpenStream){};
}
