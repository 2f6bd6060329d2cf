#include "daemon/instruments/events/sampled-event.h"

#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/text.h"

static bool weighs_bytes(const EventSpec *spec) {
        return event_spec_is_software(spec, PERF_COUNT_SW_PAGE_FAULTS);
}

static bool overflows(const EventSpec *spec) {
        return event_spec_is_clock(spec) || event_spec_is_hardware(spec);
}

const char *sampled_event_unit(const EventSpec *spec) {
        return event_spec_is_clock(spec) ? "nanoseconds" : weighs_bytes(spec) ? "bytes" : "events";
}

static struct watch watch_for(const EventSpec *spec, const Scope *scope, Rate rate) {
        bool is_tracepoint = event_spec_is(spec, PERF_TYPE_TRACEPOINT);

        return (struct watch){
                .flags = (overflows(spec) ? 0 : WATCH_EVERY_HIT) | (weighs_bytes(spec) ? WATCH_BYTES : 0) |
                         (scope_is_confined(scope) ? WATCH_OWNER : 0) |
                         (is_tracepoint && !scope->is_machine ? WATCH_MEMBERS : 0) |
                         (is_tracepoint && text_after(spec->name, "syscalls:") ? WATCH_USER_SIDE : 0) |
                         (event_spec_is_clock(spec) ? WATCH_CLOCK : 0) |
                         (spec->exclude_user || spec->exclude_kernel ? WATCH_ONE_MODE : 0),
                .uid = scope->access.owner,
                .held_pid = scope->held_pid,
                .period = rate.period,
                .sample_ns = NS_PER_SEC / (rate.frequency ?: rate.max_frequency),
        };
}

/* What a fault has mapped is known only at its end, which the kernel reports as a minor or a major one. */
static int open_faults(SampledEvent *sampled, const Inventory *inventory, const EventSpec *spec, const Scope *scope,
                       MeterSettings settings, Error *error) {
        static const uint64_t steps[ELEMENTSOF(sampled->meters)] = { PERF_COUNT_SW_PAGE_FAULTS,
                                                                     PERF_COUNT_SW_PAGE_FAULTS_MIN,
                                                                     PERF_COUNT_SW_PAGE_FAULTS_MAJ };
        EventSpec step = *spec;
        int r = 0;

        for (size_t i = 0; r == 0 && i < ELEMENTSOF(steps); i++) {
                step.codes[0].config[0] = steps[i];
                settings.cookie = sampled->stream | (i == 0 ? COOKIE_FAULT_BEGINS : 0);
                r = meter_open(&sampled->meters[i], inventory, &step, scope, &settings, error);
        }
        return r;
}

int sampled_event_open(SampledEvent *sampled, const Inventory *inventory, const EventSpec *spec, const Scope *scope,
                       Rate rate, Error *error) {
        /* A hardware counter on a whole CPU would add others' work to the caller's samples. */
        MeterSettings settings = {
                .per_cpu = scope->is_machine && (!scope_is_confined(scope) || !event_spec_is_hardware(spec)),
                .period = overflows(spec) ? rate.period : 1,
                .frequency = rate.frequency,
                .program_fd = probes_overflow_program(sampled->probes),
                .cookie = sampled->stream,
        };
        int r = probes_watch(sampled->probes, sampled->stream, watch_for(spec, scope, rate), scope, error);

        if (r < 0)
                return r;
        if (event_spec_is_clock(spec))
                settings.period = sampler_timer_period(rate.period ?: NS_PER_SEC / rate.frequency);
        if (event_spec_is(spec, PERF_TYPE_TRACEPOINT))
                return probes_listen(sampled->probes, sampled->stream, inventory, spec, error);
        if (weighs_bytes(spec))
                return open_faults(sampled, inventory, spec, scope, settings, error);
        return meter_open(&sampled->meters[0], inventory, spec, scope, &settings, error);
}

void sampled_event_close(SampledEvent *sampled) {
        probes_forget(sampled->probes, sampled->stream);
        for (size_t i = 0; i < ELEMENTSOF(sampled->meters); i++)
                meter_close(&sampled->meters[i]);
}

void sampled_event_start(SampledEvent *sampled) {
        probes_activate(sampled->probes, sampled->stream);
        for (size_t i = 0; i < ELEMENTSOF(sampled->meters); i++)
                meter_start(&sampled->meters[i]);
}

bool sampled_event_is_multiplexed(const SampledEvent *sampled) {
        _cleanup_(array_cleanup) Readings readings = meter_read(&sampled->meters[0]);

        ARRAY_FOREACH(reading, &readings)
                if (reading->running_ns < reading->enabled_ns - reading->enabled_ns / 100)
                        return true;
        return false;
}
