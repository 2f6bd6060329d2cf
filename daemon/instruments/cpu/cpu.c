/* CPU time: the clock that is always on. Its timeline is the window, which all callers share and history keeps. */
#include "daemon/collect/figures.h"
#include "daemon/instruments/instrument.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"

/* An answer is built a little after its request came, and must still find the start of its range. */
#define GRACE_NS (3 * NS_PER_SEC)
/* Ticks are rare on an idle machine, and an answer must show a load that began since the last. */
#define FIGURES_STALE_NS (1500 * NS_PER_MSEC)
#define SAVE_DELAY_NS (20 * NS_PER_MSEC) /* more than the window's time can be off */
#define SAVE_SLACK_NS (100 * NS_PER_MSEC)

typedef struct Cpu {
        Collector *collector;
        const Config *config;
        uint64_t frequency;
        Timeline window;
        Figures figures;
        History *history;
        Alarm save;
        Sync save_sync, frequency_sync;
} Cpu;

static void on_sample(void *userdata, const Observation *observation) {
        timeline_add(&((Cpu *) userdata)->window, 0, observation, NULL);
}

static void on_loss(void *userdata, uint64_t time_ns, LossEntry loss) {
        timeline_add_loss(&((Cpu *) userdata)->window, time_ns, loss);
}

static void on_stall(void *userdata, uint64_t time_ns, uint32_t number, uint64_t length_ns) {
        on_loss(userdata, time_ns,
                (LossEntry){ .cpu = (uint16_t) number,
                             .cause = LOSS_THROTTLE,
                             .count = length_ns * ((Cpu *) userdata)->frequency / NS_PER_SEC });
}

static void on_fork(void *userdata, ProcessRef parent, uint64_t time_ns) {
        timeline_add_process(&((Cpu *) userdata)->window, time_ns, (ProcessEntry){ .process = parent, .forks = 1 },
                             NULL);
}

/* Time in suspend is a gap, not idle time. Nothing tells when it began: it is put in the middle. */
static void on_round(void *userdata, uint64_t now_ns, uint64_t slept_ns) {
        Cpu *cpu = userdata;
        Timeline *window = &cpu->window;
        uint64_t keep_ns = MAX(cpu->config->window_ns + GRACE_NS, cpu->config->history ? HISTORY_WINDOW_MIN_NS : 0);

        timeline_trim(window, now_ns - MIN(now_ns, keep_ns));
        timeline_set_cpus(window, &cpu->collector->timers.online);
        if (!window->cpus)
                window->end_ns = now_ns;
        slept_ns = MIN(slept_ns, now_ns - window->end_ns);
        timeline_advance(window, window->end_ns + (now_ns - window->end_ns - slept_ns) / 2);
        window->end_ns += slept_ns;
        timeline_advance(window, now_ns);
}

static void on_tick(void *userdata) {
        Cpu *cpu = userdata;

        if (collector_is_sampling(cpu->collector)) {
                Span span = figures_read(&cpu->figures, clock_now_ns(CLOCK_BOOTTIME));

                timelines_set_figures(cpu->window.shared, &span);
        }
}

static Snapshot *window_read(Cpu *cpu, Range range, bool may_be_brief) {
        if (range.end_ns > cpu->figures.totals.end_ns + FIGURES_STALE_NS)
                on_tick(cpu);

        Snapshot *snapshot = snapshot_take(&cpu->window, range, may_be_brief);
        snapshot_set_event(snapshot, 0, PROFILE_DEFAULT_EVENT, "nanoseconds", (Event){ .frequency = cpu->frequency },
                           NS_PER_SEC / cpu->frequency);
        return snapshot;
}

static Snapshot *read_for_history(void *cpu, Range range) {
        return window_read(cpu, range, false);
}

static int set_sampling(Cpu *cpu, bool sampling, Error *error) {
        if (sampling == collector_is_sampling(cpu->collector))
                return 0;

        int r = collector_set_frequency(cpu->collector, sampling ? cpu->frequency : 0, error);
        if (r < 0 || !sampling)
                return r;
        cpu->window.end_ns = clock_now_ns(CLOCK_BOOTTIME);
        if (cpu->window.segments.n == 0)
                timeline_trim(&cpu->window, cpu->window.end_ns);

        Span levels = figures_restart(&cpu->figures, cpu->window.end_ns);
        timelines_set_figures(cpu->window.shared, &levels);
        return 0;
}

static void cpu_flush(void *shared, uint64_t until_ns) {
        history_flush(((Cpu *) shared)->history, until_ns);
}

/* A new frequency empties the window, so it waits until history can have the samples that are on their way. */
static void on_frequency_sync(void *userdata) {
        Cpu *cpu = userdata;
        bool sampling = collector_is_sampling(cpu->collector);
        Error error;

        cpu_flush(cpu, cpu->frequency_sync.time_ns);
        set_sampling(cpu, false, &error);
        timeline_trim(&cpu->window, cpu->window.end_ns);
        cpu->frequency = cpu->config->frequency;
        if (set_sampling(cpu, sampling, &error) < 0)
                log_error("%s", error.message);
}

static void on_save_sync(void *userdata) {
        const Cpu *cpu = userdata;

        history_save(cpu->history, cpu->save_sync.time_ns);
}

/* By the clock itself, as the window learns Unix time only in the collector's first round. */
static void plan_save(Cpu *cpu) {
        uint64_t length_ns = slice_levels[0].length_ns, left_ns = length_ns - clock_now_ns(CLOCK_REALTIME) % length_ns;

        if (cpu->config->history)
                alarm_set(&cpu->save, clock_now_ns(CLOCK_MONOTONIC) + left_ns + SAVE_DELAY_NS, SAVE_SLACK_NS);
}

static void on_save(void *userdata) {
        Cpu *cpu = userdata;

        plan_save(cpu);
        collector_sync(cpu->collector, &cpu->save_sync);
}

static void *cpu_create(Collector *collector, const Config *config) {
        static const EntryFormat format = {};
        Cpu *cpu = memory_new(Cpu, 1);

        *cpu = (Cpu){ collector, config, config->frequency, .save_sync = { .done = on_save_sync, .userdata = cpu },
                      .frequency_sync = { .done = on_frequency_sync, .userdata = cpu } };
        timeline_init(&cpu->window, &collector->timelines, &format, 0);
        figures_init(&cpu->figures, collector->sampler, &collector->processes, &cpu->window);
        alarm_init(&cpu->save, collector->event, on_save, cpu);
        cpu->history = history_new(collector->event, config, NULL, &cpu->window, read_for_history, cpu);
        collector_open_stream(collector, STREAM_WINDOW,
                              &(Stream){ cpu, on_sample, on_loss, .fork = on_fork, .round = on_round, .tick = on_tick,
                                         .stall = on_stall });
        return cpu;
}

static void cpu_destroy(void *shared) {
        Cpu *cpu = shared;

        collector_close_stream(cpu->collector, STREAM_WINDOW);
        collector_cancel_sync(cpu->collector, &cpu->save_sync);
        collector_cancel_sync(cpu->collector, &cpu->frequency_sync);
        history_free(cpu->history);
        alarm_deinit(&cpu->save);
        figures_deinit(&cpu->figures);
        timeline_deinit(&cpu->window);
        free(cpu);
}

static int cpu_configure(void *shared, Error *error) {
        Cpu *cpu = shared;

        history_configure(cpu->history);
        if (!alarm_is_set(&cpu->save))
                plan_save(cpu);
        collector_cancel_sync(cpu->collector, &cpu->frequency_sync);
        if (cpu->config->frequency != cpu->frequency)
                collector_sync(cpu->collector, &cpu->frequency_sync);
        return 0;
}

static int cpu_meet_demand(void *shared, bool has_clients, Error *error) {
        const Config *config = ((Cpu *) shared)->config;

        return set_sampling(shared, !config->on_demand || config->keep_tracing || has_clients, error);
}

static void pack_window(const Timeline *window, Packer *packer) {
        Range range = timeline_select(window, &(Query){}, window->end_ns);
        uint64_t n_samples = 0, lost[LOSS_MAX] = {};

        ARRAY_FOREACH(segment, &window->segments)
                for (size_t i = 0; segment->end_ns > range.start_ns && i < segment->parts.n; i++) {
                        n_samples += segment->parts.items[i]->entries.n;
                        ARRAY_FOREACH(loss, &segment->parts.items[i]->losses)
                                lost[loss->cause] += loss->count;
                }

        pack_map_begin(packer);
        pack_uint(pack_key(packer, "start_ns"), range.start_ns + window->shared->unix_offset_ns);
        pack_uint(pack_key(packer, "end_ns"), range.end_ns + window->shared->unix_offset_ns);
        pack_uint(pack_key(packer, "samples"), n_samples);
        pack_uint(pack_key(packer, "size_bytes"), window->shared->store.size_bytes);
        pack_map_begin(pack_key(packer, "lost"));
        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                pack_uint(pack_key(packer, loss_name(loss)), lost[loss]);
        pack_map_end(packer);
        pack_map_end(packer);
}

static void cpu_pack_status(const void *shared, Packer *packer) {
        const Cpu *cpu = shared;

        pack_uint(pack_key(packer, "frequency"), cpu->frequency);
        pack_uint(pack_key(packer, "window_ns"), cpu->config->window_ns);
        pack_bool(pack_key(packer, "sampling"), collector_is_sampling(cpu->collector));
        pack_bool(pack_key(packer, "on_demand"), cpu->config->on_demand);
        pack_array(pack_key(packer, "cpus"), cpu->collector->timers.online.n);
        ARRAY_FOREACH(number, &cpu->collector->timers.online)
                pack_uint(packer, *number);
        pack_window(&cpu->window, pack_key(packer, "window"));
        history_pack_status(cpu->history, pack_key(packer, "history"));
}

static int cpu_open(Session *session, const msgpack_object *params, Error *error) {
        session->history = ((Cpu *) session->shared)->history;
        return 0;
}

static Snapshot *cpu_read(Session *session, uint64_t now_ns) {
        Cpu *cpu = session->shared;
        Range range = session->read_ns ? (Range){ MAX(session->read_ns, MIN(cpu->window.start_ns, now_ns)), now_ns }
                                       : timeline_select(&cpu->window, session->query, now_ns);

        /* What a filter costs is up to the client. */
        return window_read(cpu, range, !query_narrows(session->query));
}

const Instrument instrument_cpu = {
        .create = cpu_create,
        .destroy = cpu_destroy,
        .configure = cpu_configure,
        .meet_demand = cpu_meet_demand,
        .flush = cpu_flush,
        .pack_status = cpu_pack_status,
        .open = cpu_open,
        .read = cpu_read,
};
