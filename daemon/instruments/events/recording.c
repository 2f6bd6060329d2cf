#include "daemon/instruments/events/recording.h"

#include "proto/base/memory.h"
#include "proto/model/profile-copy.h"

/* A page fault takes three perf events. */
#define PERF_EVENTS_PER_EVENT 3

_Static_assert(RECORDING_EVENTS_MAX <= TIMELINE_EVENTS_MAX, "every event must fit");

typedef struct Recording Recording;

typedef struct RecordedEvent {
        Recording *recording; /* NULL until it has a stream */
        const EventSpec *spec;
        Rate rate;
        uint64_t tick_ns; /* for a clock that samples whoever runs: the rest of its CPUs' time is idle */
        SampledEvent sampled;
        struct pace *counted; /* by CPU */
} RecordedEvent;

struct Recording {
        Measurement measurement;
        Rate rate;
        RecordedEvent events[RECORDING_EVENTS_MAX];
        Profile *warnings; /* for every profile */
        Timeline timeline;
        bool has_backlog;
};

static bool export_value(Export *export, Range range, const void *payload, Sample *sample) {
        sample->value = *(const uint64_t *) payload;
        return true;
}

/* Returns false if the client is too far behind. Time then stands still, so that nothing grows. */
static bool recording_advance(Recording *recording, uint64_t time_ns) {
        bool has_room = recording->timeline.weight_bytes < RECORDING_BACKLOG_MAX_BYTES;

        if (has_room || recording->timeline.end_ns == recording->timeline.start_ns)
                timeline_advance(&recording->timeline, time_ns + 1);
        return has_room;
}

static void on_loss(void *userdata, uint64_t time_ns, LossEntry loss) {
        const RecordedEvent *event = userdata;
        Recording *recording = event->recording;

        loss.event = (uint8_t) (event - recording->events);
        time_ns = MAX(time_ns, recording->timeline.start_ns);
        recording_advance(recording, time_ns);
        timeline_add_loss(&recording->timeline, time_ns, loss);
}

static void on_sample(void *userdata, const Observation *observation) {
        const RecordedEvent *event = userdata;
        Recording *recording = event->recording;

        if (recording_advance(recording, observation->time_ns))
                return timeline_add(&recording->timeline, (unsigned) (event - recording->events), observation,
                                    &observation->value);
        recording->has_backlog = true;
        on_loss(userdata, observation->time_ns,
                (LossEntry){ .cpu = (uint16_t) observation->cpu, .cause = LOSS_MEMORY, .count = 1 });
}

static void on_stall(void *userdata, uint64_t time_ns, uint32_t cpu, uint64_t length_ns) {
        const RecordedEvent *event = userdata;

        if (event->tick_ns)
                ARRAY_FOREACH(part, &event->sampled.meters[0].parts)
                        if (part->place == cpu)
                                on_loss(userdata, time_ns,
                                        (LossEntry){ .cpu = (uint16_t) cpu,
                                                     .cause = LOSS_THROTTLE,
                                                     .count = length_ns / event->tick_ns });
}

/* Adds what the BPF program has counted since the last round. An update ends where a round begins. */
static void on_round(void *userdata, uint64_t now_ns, uint64_t slept_ns) {
        RecordedEvent *event = userdata;
        _cleanup_free_ struct pace *before =
                EXCHANGE(event->counted, probes_read_paces(event->sampled.probes, event->sampled.stream));
        Profile *warnings = event->recording->warnings;

        for (uint32_t cpu = 0; cpu < event->sampled.probes->n_cpus; cpu++) {
                const struct pace *now = &event->counted[cpu], *old = &before[cpu];

                on_loss(event, now_ns - 1,
                        (LossEntry){
                                .cpu = (uint16_t) cpu, .cause = LOSS_HIDDEN, .count = now->n_hidden - old->n_hidden });
                on_loss(event, now_ns - 1,
                        (LossEntry){ .cpu = (uint16_t) cpu,
                                     .cause = LOSS_THROTTLE,
                                     .count = now->n_skipped + now->n_throttled + now->n_over_limit - old->n_skipped -
                                              old->n_throttled - old->n_over_limit });
                if (now->n_over_limit > 0)
                        profile_warn(warnings, "rate-limit", "the period gives more samples than a recording may take",
                                     "raise -c, or give a frequency with -F");
                if (now->n_throttled > 0)
                        profile_warn(warnings, "throttled",
                                     "the kernel paused an event that interrupted too often; each pause is counted as "
                                     "one lost sample, but may have cost more",
                                     "lower -F");
        }
}

static int recording_open(Session *session, const msgpack_object *params, Error *error) {
        Recording *recording = session->state = memory_new(Recording, 1);
        Measurement *measurement = &recording->measurement;
        int r;

        recording->warnings = profile_new(0);
        if ((r = rate_decode(params, &recording->rate, error)) < 0 ||
            (r = measurement_decode(measurement, session, params, RECORDING_EVENTS_MAX, error)) < 0)
                return r;
        ARRAY_FOREACH(spec, &measurement->events)
                if (event_spec_is_hardware(spec) && (r = measurement_confine(measurement, error)) < 0)
                        return r;
        measurement_set_costs(measurement, PERF_EVENTS_PER_EVENT, session->costs);
        if (measurement->scope.is_machine && scope_is_confined(&measurement->scope))
                profile_warn(recording->warnings, "hidden", "work that is not yours is hidden",
                             "to see everything, use sudo or join the daemon's group");
        return 0;
}

static int event_open(RecordedEvent *event, Recording *recording, Recorder *recorder, const EventSpec *spec,
                      Error *error) {
        const Scope *scope = &recording->measurement.scope;
        int r = collector_find_stream(recorder->collector);

        if (r < 0)
                return error_set(error, r, "limit", "the daemon is recording %d events; try later",
                                 STREAMS_MAX - STREAM_WAITS - 1);
        *event = (RecordedEvent){
                .recording = recording,
                .spec = spec,
                .rate = rate_limit(recording->rate, &recording->measurement, spec, recording->warnings),
                .sampled = { &recorder->probes, (uint32_t) r },
                .counted = memory_new(struct pace, recorder->probes.n_cpus),
        };
        collector_open_stream(recorder->collector, event->sampled.stream,
                              &(Stream){ event, on_sample, on_loss, .round = on_round, .stall = on_stall });
        r = sampled_event_open(&event->sampled, &recorder->inventory, spec, scope, event->rate, error);
        if (r < 0 || !scope->is_machine || !event_spec_is_clock(spec) || spec->exclude_user || spec->exclude_kernel)
                return r;

        _cleanup_(array_cleanup) CpuList cpus = {};
        ARRAY_FOREACH(part, &event->sampled.meters[0].parts)
                array_push(&cpus, part->place);
        timeline_set_cpus(&recording->timeline, &cpus);
        event->tick_ns = event->rate.period ?: NS_PER_SEC / event->rate.frequency;
        return 0;
}

static int recording_start(Session *session, Error *error) {
        static const EntryFormat format = { sizeof(uint64_t), .export = export_value };
        Recording *recording = session->state;
        Recorder *recorder = session->shared;
        const Measurement *measurement = &recording->measurement;

        timeline_init(&recording->timeline, &recorder->collector->timelines, &format, 0);
        for (size_t i = 0; i < measurement->events.n; i++) {
                int r = event_open(&recording->events[i], recording, recorder, &measurement->events.items[i], error);

                if (r < 0)
                        return r;
        }
        scope_deinit(&recording->measurement.scope);

        session->read_ns = clock_now_ns(CLOCK_BOOTTIME);
        timeline_trim(&recording->timeline, session->read_ns);
        for (size_t i = 0; i < measurement->events.n; i++)
                sampled_event_start(&recording->events[i].sampled);
        return 0;
}

static void recording_close(Session *session) {
        Recording *recording = session->state;

        if (!recording)
                return;
        for (RecordedEvent *event = recording->events;
             event < recording->events + RECORDING_EVENTS_MAX && event->recording; event++) {
                sampled_event_close(&event->sampled);
                collector_close_stream(((Recorder *) session->shared)->collector, event->sampled.stream);
                free(event->counted);
        }
        timeline_deinit(&recording->timeline);
        measurement_deinit(&recording->measurement);
        profile_free(recording->warnings);
        free(recording);
}

static Snapshot *recording_read(Session *session, uint64_t now_ns) {
        Recording *recording = session->state;
        _cleanup_(profile_copy_deinit) ProfileCopy copy;

        timeline_advance(&recording->timeline, now_ns);

        Snapshot *snapshot = snapshot_new(&recording->timeline, (Range){ session->read_ns, now_ns });
        snapshot->is_one_span = true;
        timeline_trim(&recording->timeline, now_ns);
        for (unsigned i = 0; i < recording->measurement.events.n; i++) {
                const RecordedEvent *event = &recording->events[i];
                const char *unit = sampled_event_unit(event->spec);
                uint64_t period = event->rate.period * (strcmp(unit, "bytes") == 0 ? (uint64_t) getpagesize() : 1);

                snapshot_set_event(snapshot, i, event->spec->name, unit,
                                   (Event){ .frequency = event->rate.frequency, .period = period }, event->tick_ns);
                if (event_spec_is_hardware(event->spec) && sampled_event_is_multiplexed(&event->sampled))
                        profile_warn(
                                snapshot->header, "multiplexed",
                                "there are more events than the CPU has free counters, so each is counted only part of the time",
                                "shares still hold, but totals are too low; ask for fewer events");
        }
        profile_copy_init(&copy, snapshot->header, recording->warnings);
        profile_copy_header(&copy);
        if (EXCHANGE(recording->has_backlog, false))
                profile_warn(snapshot->header, "backlog",
                             "samples were lost because the client did not take them in time",
                             "lower the rate, or write to a faster disk");
        return snapshot;
}

static void *recorder_create(Collector *collector, const Config *config) {
        return memory_copy(&(Recorder){ { INVENTORY_PMUS }, .collector = collector }, sizeof(Recorder));
}

static void recorder_destroy(void *shared) {
        Recorder *recorder = shared;

        probes_deinit(&recorder->probes);
        inventory_deinit(&recorder->inventory);
        free(recorder);
}

static bool recorder_needs_load(const void *shared) {
        return !((const Recorder *) shared)->probes.bpf;
}

static int recorder_load(void *shared, Error *error) {
        Recorder *recorder = shared;

        return probes_load(&recorder->probes, recorder->collector->sampler, error);
}

const Instrument instrument_events = {
        .create = recorder_create,
        .destroy = recorder_destroy,
        .open = recording_open,
        .needs_load = recorder_needs_load,
        .load = recorder_load,
        .start = recording_start,
        .read = recording_read,
        .close = recording_close,
        .starts_empty = true,
};
