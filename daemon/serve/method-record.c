/* `record`: samples of the caller's own choice of events, rate and processes. */
#include <inttypes.h>

#include "daemon/instruments/events/recording.h"
#include "daemon/serve/feed.h"
#include "daemon/serve/limits.h"
#include "daemon/serve/measurement.h"
#include "daemon/serve/methods.h"
#include "daemon/serve/server.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

/* Not a round number, so as not to fall in step with timers. */
#define DEFAULT_FREQUENCY 999
/* A page fault takes three perf events. */
#define EVENTS_PER_SPEC 3

typedef struct Recorder {
        Recording *recording;
        Charge charge;
} Recorder;

static Profile *recorder_next(void *state, const Call *call) {
        const Recorder *recorder = state;

        return recording_export(recorder->recording, call->sync.time_ns, call_detail(call));
}

static void recorder_release(void *state) {
        Recorder *recorder = state;

        recording_free(recorder->recording);
        charge_refund(&recorder->charge);
        free(recorder);
}

static uint64_t kernel_max_frequency(void) {
        _cleanup_free_ char *text = NULL;
        uint64_t frequency = UINT64_MAX;

        if (file_read_line("/proc/sys/kernel/perf_event_max_sample_rate", &text) == 0)
                parse_number(text, 1, UINT64_MAX, &frequency);
        return frequency;
}

static uint64_t allowed_frequency(const Measurement *measurement) {
        const Scope *scope = &measurement->scope;

        if (scope->sees_all)
                return RECORDING_RATE_MAX / measurement->events.n;
        return MIN(RECORDING_RATE_PER_USER / measurement->events.n,
                   scope->is_machine ? (size_t) RECORDING_MACHINE_RATE_PER_USER : SIZE_MAX);
}

/* The event's own rate, else the request's; in either case within the limits. */
static Rate settle_rate(Recording *recording, const Measurement *measurement, const EventSpec *spec, Rate rate) {
        uint64_t kernel_max = kernel_max_frequency(), max = MIN(allowed_frequency(measurement), kernel_max);
        uint64_t min_period = event_spec_is_clock(spec)      ? NS_PER_SEC / max
                              : event_spec_is_hardware(spec) ? RECORDING_HARDWARE_PERIOD_MIN
                                                             : 1;
        const char *fix = max == kernel_max ? "the kernel's limit is kernel.perf_event_max_sample_rate"
                                            : "that is the daemon's limit for you, which a recording's events share";

        if (spec->period || spec->frequency)
                rate = (Rate){ spec->period ? 0 : spec->frequency, MIN(spec->period, (uint64_t) INT64_MAX) };
        if (rate.frequency > max)
                recording_warn(recording, "rate-capped",
                               string_format("%s is sampled at %" PRIu64 " Hz, not at %" PRIu64, spec->name, max,
                                             rate.frequency),
                               fix);
        if (rate.period && rate.period < min_period)
                recording_warn(recording, "rate-capped",
                               string_format("%s is sampled with a period of %" PRIu64 ", not of %" PRIu64, spec->name,
                                             min_period, rate.period),
                               fix);
        return (Rate){ MIN(rate.frequency, max), rate.period ? MAX(rate.period, min_period) : 0, max };
}

static int decode_rate(const msgpack_object *params, Rate *ret, Error *error) {
        if (param_uint(params, "frequency", 1, INT64_MAX, &ret->frequency, error) < 0 ||
            param_uint(params, "period", 1, INT64_MAX, &ret->period, error) < 0)
                return -EINVAL;
        if (ret->frequency && ret->period)
                return error_set(error, EINVAL, "bad-request", "give either \"frequency\" or \"period\"");
        ret->frequency = ret->period ? 0 : ret->frequency ?: DEFAULT_FREQUENCY;
        return 0;
}

static int recorder_open(Recorder *recorder, const Call *call, const msgpack_object *params, Error *error) {
        _cleanup_(measurement_deinit) Measurement measurement = {};
        Server *server = call->server;
        Rate rate = {};
        int r;

        if ((r = decode_rate(params, &rate, error)) < 0 ||
            (r = measurement_decode(&measurement, call, params, RECORDING_EVENTS_MAX, error)) < 0)
                return r;
        ARRAY_FOREACH(spec, &measurement.events)
                if (event_spec_is_hardware(spec) && (r = measurement_confine(&measurement, error)) < 0)
                        return r;
        if ((r = measurement_charge(&measurement, call->peer->account, EVENTS_PER_SPEC, &recorder->charge, error)) <
                    0 ||
            (r = probes_load(&server->probes, server->collector->sampler, error)) < 0)
                return r;

        Recording *recording = recorder->recording = recording_new(server->collector, &server->probes);
        if (measurement.scope.is_machine && !measurement.scope.sees_all)
                recording_warn(recording, "hidden", string_copy("work that is not yours is hidden"),
                               "to see everything, use sudo or join the daemon's group");
        ARRAY_FOREACH(spec, &measurement.events) {
                r = recording_add_event(recording, &server->inventory, spec, &measurement.scope,
                                        settle_rate(recording, &measurement, spec, rate), error);
                if (r < 0)
                        return r;
        }
        return 0;
}

int method_record(Call *call, const msgpack_object *params, Error *error) {
        static const FeedSource source = { recorder_next, recorder_release };
        Recorder *recorder = memory_new(Recorder, 1);
        int r;

        if ((r = feed_start(call, params, &source, recorder, error)) < 0 ||
            (r = recorder_open(recorder, call, params, error)) < 0)
                return r;

        uint64_t now_ns = recording_start(recorder->recording);
        call_send_profile(call, recording_export(recorder->recording, now_ns, call_detail(call)));
        return 0;
}
