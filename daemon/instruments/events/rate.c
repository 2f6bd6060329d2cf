/* How often a recording may sample. */
#include <inttypes.h>

#include "daemon/instruments/events/recording.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

/* Not a round number, so as not to fall in step with timers. */
#define DEFAULT_FREQUENCY 999

static uint64_t kernel_max_frequency(void) {
        _cleanup_free_ char *text = NULL;
        uint64_t frequency = UINT64_MAX;

        if (file_read_line("/proc/sys/kernel/perf_event_max_sample_rate", &text) == 0)
                parse_number(text, 1, UINT64_MAX, &frequency);
        /* A clock's timer runs at up to 8/7 of its rate: see sampler_timer_period(). */
        return MAX(frequency / 8 * 7, UINT64_C(1));
}

static uint64_t allowed_frequency(const Measurement *measurement) {
        const Scope *scope = &measurement->scope;

        if (!scope_is_confined(scope))
                return RECORDING_RATE_MAX / measurement->events.n;
        return MIN(RECORDING_RATE_PER_USER / measurement->events.n,
                   scope->is_machine ? (size_t) RECORDING_MACHINE_RATE_PER_USER : SIZE_MAX);
}

Rate rate_limit(Rate rate, const Measurement *measurement, const EventSpec *spec, Profile *warnings) {
        _cleanup_free_ char *message = NULL;
        uint64_t kernel_max = kernel_max_frequency(),
                 max = CLAMP(allowed_frequency(measurement), UINT64_C(1), kernel_max);
        uint64_t min_period = event_spec_is_clock(spec)      ? NS_PER_SEC / max
                              : event_spec_is_hardware(spec) ? RECORDING_HARDWARE_PERIOD_MIN
                                                             : 1;
        const char *fix = max == kernel_max ? "the kernel's limit is kernel.perf_event_max_sample_rate"
                                            : "that is the daemon's limit for you, which a recording's events share";

        if (spec->period || spec->frequency)
                rate = (Rate){ spec->period ? 0 : spec->frequency, MIN(spec->period, (uint64_t) INT64_MAX) };
        if (rate.frequency > max)
                message = string_format("%s is sampled at %" PRIu64 " Hz, not at %" PRIu64, spec->name, max,
                                        rate.frequency);
        else if (rate.period && rate.period < min_period)
                message = string_format("%s is sampled with a period of %" PRIu64 ", not of %" PRIu64, spec->name,
                                        min_period, rate.period);
        if (message)
                profile_warn(warnings, "rate-capped", message, fix);
        return (Rate){ MIN(rate.frequency, max), rate.period ? MAX(rate.period, min_period) : 0, max };
}

int rate_decode(const msgpack_object *params, Rate *ret, Error *error) {
        if (param_uint(params, "frequency", 1, INT64_MAX, &ret->frequency, error) < 0 ||
            param_uint(params, "period", 1, INT64_MAX, &ret->period, error) < 0)
                return -EINVAL;
        if (ret->frequency && ret->period)
                return error_set(error, EINVAL, "bad-request", "give either \"frequency\" or \"period\"");
        ret->frequency = ret->period ? 0 : ret->frequency ?: DEFAULT_FREQUENCY;
        return 0;
}
