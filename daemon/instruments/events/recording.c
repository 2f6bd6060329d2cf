#include "daemon/instruments/events/recording.h"

#include "daemon/keep/export.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

typedef struct Track {
        Recording *recording;
        char *name;
        const char *unit;
        Rate rate;
        bool is_hardware;
        CpuList clocked_cpus; /* those that a clock samples whoever runs: the rest of their time is idle */
        Tap tap;
        struct pace *counted; /* by CPU */
        EventId exported;
} Track;

typedef struct Pending {
        Observation observation;
        const Track *track;
        size_t size_bytes;
} Pending;

typedef struct Remark {
        const char *code, *fix;
        char *message;
} Remark;

struct Recording {
        Collector *collector;
        Probes *probes;
        ARRAY(Track *) tracks;
        ARRAY(Remark) remarks;
        uint64_t exported_ns;
        ARRAY(Pending) pending;
        size_t pending_bytes;
        uint64_t lost[LOSS_MAX];
};

Recording *recording_new(Collector *collector, Probes *probes) {
        return memory_copy(&(Recording){ collector, probes }, sizeof(Recording));
}

static void track_free(Track *track) {
        tap_close(&track->tap);
        collector_close_stream(track->recording->collector, track->tap.stream);
        array_deinit(&track->clocked_cpus);
        free(track->counted);
        free(track->name);
        free(track);
}

void recording_free(Recording *recording) {
        if (!recording)
                return;
        ARRAY_FOREACH(track, &recording->tracks)
                track_free(*track);
        ARRAY_FOREACH(pending, &recording->pending)
                store_unref(&recording->collector->store, &pending->observation);
        ARRAY_FOREACH(remark, &recording->remarks)
                free(remark->message);
        array_deinit(&recording->tracks);
        array_deinit(&recording->pending);
        array_deinit(&recording->remarks);
        free(recording);
}

static void on_loss(void *userdata, Loss cause, uint64_t count) {
        const Track *track = userdata;

        track->recording->lost[cause] += count;
}

/* A stack is charged to the sample that first holds it. */
static size_t new_bytes(const Pool *stacks, uint32_t stack) {
        return pool_refs(stacks, stack) == 1 ? pool_size(stacks, stack) : 0;
}

static void on_sample(void *userdata, const Observation *observation) {
        Track *track = userdata;
        Recording *recording = track->recording;
        Store *store = &recording->collector->store;
        size_t size_bytes = sizeof(Pending) + new_bytes(&store->user_stacks, observation->user_stack) +
                            new_bytes(&store->kernel_stacks, observation->kernel_stack);

        if (recording->pending_bytes + size_bytes > RECORDING_PENDING_MAX_BYTES) {
                on_loss(track, LOSS_MEMORY, 1);
                return;
        }
        store_ref(store, observation);
        recording->pending_bytes += size_bytes;
        array_push(&recording->pending, (Pending){ *observation, track, size_bytes });
}

int recording_add_event(Recording *recording, const Inventory *inventory, const EventSpec *spec, const Scope *scope,
                        Rate rate, Error *error) {
        Track *track = memory_new(Track, 1);
        int stream = collector_open_stream(recording->collector, &(Stream){ on_sample, on_loss, track });

        if (stream < 0) {
                free(track);
                return error_set(error, stream, "limit", "the daemon is recording %d events; try later",
                                 STREAMS_MAX - 1);
        }
        *track = (Track){
                .recording = recording,
                .name = string_copy(spec->name),
                .unit = tap_unit(spec),
                .rate = rate,
                .is_hardware = event_spec_is_hardware(spec),
                .tap = { recording->probes, (uint32_t) stream },
                .counted = memory_new(struct pace, recording->probes->n_cpus),
        };
        array_push(&recording->tracks, track);

        int r = tap_open(&track->tap, inventory, spec, scope, rate, error);
        if (scope->is_machine && event_spec_is_clock(spec) && !spec->exclude_user && !spec->exclude_kernel)
                ARRAY_FOREACH(part, &track->tap.meters[0].parts)
                        array_push(&track->clocked_cpus, part->place);
        return r;
}

void recording_warn(Recording *recording, const char *code, char *message, const char *fix) {
        array_push(&recording->remarks, (Remark){ code, fix, message });
}

uint64_t recording_start(Recording *recording) {
        recording->exported_ns = clock_now_ns(CLOCK_BOOTTIME);
        ARRAY_FOREACH(track, &recording->tracks)
                tap_start(&(*track)->tap);
        return recording->exported_ns;
}

static void export_event(Track *track, Profile *profile) {
        Event event = {
                .name = profile_add_string(profile, track->name),
                .unit = profile_add_string(profile, track->unit),
                .frequency = track->rate.frequency,
                .period = track->rate.period * (strcmp(track->unit, "bytes") == 0 ? (uint64_t) getpagesize() : 1),
        };

        track->exported = profile_add_row(profile, ROW_EVENT, &event);
        if (track->is_hardware && tap_is_multiplexed(&track->tap))
                profile_warn(
                        profile, "multiplexed",
                        "there are more events than the CPU has free counters, so each is counted only part of the "
                        "time",
                        "shares still hold, but totals are too low; ask for fewer events");
}

/* A sample that was on its way at the last export counts from there. */
static void export_samples(Recording *recording, Export *export, uint64_t end_ns) {
        Profile *profile = export->profile;

        ARRAY_FOREACH(pending, &recording->pending) {
                const Observation *observation = &pending->observation;

                if (observation->time_ns >= end_ns)
                        continue;

                Sample sample = export_sample(export, observation);
                CpuTotal total = { profile->start_ns, pending->track->exported, observation->cpu };
                uint64_t late_ns = observation->time_ns - MIN(observation->time_ns, recording->exported_ns);

                sample.event = total.event;
                sample.time_ns = profile->start_ns + (profile->detail & DETAIL_TIME ? late_ns : 0);
                *(sample.kernel_stack ? &total.kernel : &total.user) = 1;
                profile_add_sample(profile, &sample);
                profile_add_cpu(profile, &total);
        }
}

static void drop_samples(Recording *recording, uint64_t end_ns) {
        size_t n_kept = 0;

        ARRAY_FOREACH(pending, &recording->pending)
                if (pending->observation.time_ns >= end_ns)
                        recording->pending.items[n_kept++] = *pending;
                else {
                        store_unref(&recording->collector->store, &pending->observation);
                        recording->pending_bytes -= pending->size_bytes;
                }
        recording->pending.n = n_kept;
}

static uint64_t count_taken(const Profile *profile, EventId event, uint32_t cpu) {
        ARRAY_FOREACH(total, &profile->cpus)
                if (total->event == event && total->cpu == cpu)
                        return total->user + total->kernel;
        return 0;
}

/* Only a clock tells how much it hid, as the window does: how often others fault or call the kernel is their affair. */
static void export_paces(Track *track, Profile *profile) {
        Recording *recording = track->recording;
        _cleanup_free_ struct pace *before =
                EXCHANGE(track->counted, probes_read_paces(recording->probes, track->tap.stream));
        uint64_t period_ns = track->rate.period ?: NS_PER_SEC / track->rate.frequency;
        uint64_t due = profile->end_ns / period_ns - profile->start_ns / period_ns;

        for (uint32_t cpu = 0; cpu < recording->probes->n_cpus; cpu++) {
                const struct pace *now = &track->counted[cpu];

                recording->lost[LOSS_THROTTLE] += now->n_throttled - before[cpu].n_throttled;
                recording->lost[LOSS_THROTTLE] += now->n_over_limit - before[cpu].n_over_limit;
                recording->lost[LOSS_THROTTLE] += now->n_skipped - before[cpu].n_skipped;
                if (now->n_over_limit > 0)
                        profile_warn(profile, "rate-limit", "the period gives more samples than a recording may take",
                                     "raise -c, or give a frequency with -F");
                if (now->n_throttled > 0)
                        profile_warn(profile, "throttled",
                                     "the kernel paused an event that interrupted too often; each pause is counted as "
                                     "one lost sample, but may have cost more",
                                     "lower -F");
        }
        ARRAY_FOREACH(cpu, &track->clocked_cpus) {
                uint64_t hidden = track->counted[*cpu].n_hidden - before[*cpu].n_hidden;
                uint64_t skipped = track->counted[*cpu].n_skipped - before[*cpu].n_skipped;
                uint64_t idle = due - MIN(due, hidden + skipped + count_taken(profile, track->exported, *cpu));

                profile_add_cpu(profile, &(CpuTotal){ profile->start_ns, track->exported, *cpu, .idle = idle,
                                                      .hidden = hidden });
        }
}

Profile *recording_export(Recording *recording, uint64_t end_ns, unsigned detail) {
        const Window *window = &recording->collector->window;
        Profile *profile = profile_new(detail);
        Export export;

        end_ns = MAX(end_ns, recording->exported_ns);
        profile->start_ns = recording->exported_ns + window->unix_offset_ns;
        profile->end_ns = end_ns + window->unix_offset_ns;
        ARRAY_FOREACH(remark, &recording->remarks)
                profile_warn(profile, remark->code, remark->message, remark->fix);
        ARRAY_FOREACH(track, &recording->tracks)
                export_event(*track, profile);

        export_init(&export, &recording->collector->store, profile);
        export_samples(recording, &export, end_ns);
        export_deinit(&export);
        drop_samples(recording, end_ns);
        if (end_ns == recording->exported_ns)
                return profile;

        ARRAY_FOREACH(track, &recording->tracks)
                export_paces(*track, profile);

        if (recording->lost[LOSS_MEMORY] > 0)
                profile_warn(profile, "backlog", "samples were lost because the client did not take them in time",
                             "lower the rate, or write to a faster disk");

        Span span = window_span(window, profile->start_ns, end_ns - EXCHANGE(recording->exported_ns, end_ns));
        for (Loss cause = 0; cause < LOSS_MAX; cause++)
                span.lost[cause] = EXCHANGE(recording->lost[cause], 0);
        profile_add_span(profile, &span);
        return profile;
}
