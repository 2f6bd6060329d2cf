/* `count`: how often events happen, with no samples. */
#include "daemon/instruments/events/recording.h"
#include "daemon/serve/methods.h"
#include "daemon/serve/server.h"
#include "proto/base/memory.h"

#define INTERVAL_MIN_NS (10 * NS_PER_MSEC)
#define INTERVAL_MAX_NS (86400 * NS_PER_SEC)

typedef struct Counter {
        char *name, *unit;
        double scale;
        Meter meter; /* with no parts if the machine lacks the event */
} Counter;

typedef struct Counting {
        ARRAY(Counter) counters;
        bool own_only;
        uint64_t started_ns, interval_ns; /* CLOCK_MONOTONIC */
        Alarm alarm;
} Counting;

static void counting_release(void *state) {
        Counting *counting = state;

        ARRAY_FOREACH(counter, &counting->counters) {
                meter_close(&counter->meter);
                free(counter->name);
                free(counter->unit);
        }
        array_deinit(&counting->counters);
        alarm_deinit(&counting->alarm);
        free(counting);
}

static void counter_pack(const Counter *counter, Packer *packer) {
        _cleanup_(array_cleanup) Readings readings = meter_read(&counter->meter);

        pack_map_begin(packer);
        pack_string(pack_key(packer, "event"), counter->name);
        pack_bool(pack_key(packer, "supported"), readings.n > 0);
        pack_string(pack_key(packer, "unit"), counter->unit);
        pack_double(pack_key(packer, "scale"), counter->scale);
        pack_array(pack_key(packer, "readings"), readings.n);
        ARRAY_FOREACH(reading, &readings) {
                pack_map_begin(packer);
                if (reading->cpu != METER_ANY_CPU)
                        pack_uint(pack_key(packer, "cpu"), reading->cpu);
                pack_uint(pack_key(packer, "value"), reading->value);
                pack_uint(pack_key(packer, "enabled_ns"), reading->enabled_ns);
                pack_uint(pack_key(packer, "running_ns"), reading->running_ns);
                pack_map_end(packer);
        }
        pack_map_end(packer);
}

static void counting_send(Call *call) {
        const Counting *counting = call->state;
        Packer body = {};

        pack_map_begin(&body);
        pack_uint(pack_key(&body, "elapsed_ns"), clock_now_ns(CLOCK_MONOTONIC) - counting->started_ns);
        pack_bool(pack_key(&body, "own_only"), counting->own_only);
        pack_array(pack_key(&body, "counters"), counting->counters.n);
        ARRAY_FOREACH(counter, &counting->counters)
                counter_pack(counter, &body);
        pack_map_end(&body);
        call_reply(call, &body);
}

static void counting_plan(Counting *counting) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC), interval_ns = counting->interval_ns;

        if (interval_ns)
                alarm_set(&counting->alarm, now_ns + interval_ns - (now_ns - counting->started_ns) % interval_ns, 0);
}

static void on_alarm(void *userdata) {
        Call *call = userdata;

        counting_plan(call->state);
        if (peer_is_reading(call->peer))
                call_queue(call, LANE_LOOP, counting_send);
}

static void counting_stop(Call *call) {
        counting_send(call);
        call_end(call);
}

static int counting_open(Counting *counting, Call *call, const msgpack_object *params, Error *error) {
        _cleanup_(measurement_deinit) Measurement measurement = {};
        const Scope *scope = &measurement.scope;
        Recorder *recorder = call->server->shared[INSTRUMENT_EVENTS];
        Session session = { recorder, call->access, call->peer->credentials.pid };
        int r;

        if ((r = measurement_decode(&measurement, &session, params, COUNTING_EVENTS_MAX, error)) < 0)
                return r;
        counting->own_only = scope->is_machine && scope_is_confined(scope);
        if (counting->own_only && value_get(params, "cpus"))
                return error_set(error, EPERM, "denied",
                                 "permission denied: a CPU's counts include the work of others; use sudo");
        if ((r = measurement_confine(&measurement, error)) < 0)
                return r;
        measurement_set_costs(&measurement, 1, session.costs);
        if ((r = call_charge(call, session.costs, error)) < 0)
                return r;

        ARRAY_FOREACH(spec, &measurement.events) {
                Counter counter = {
                        .name = string_copy(spec->name),
                        .unit = string_copy(event_spec_is_clock(spec) ? "nanoseconds" : spec->unit),
                        .scale = spec->scale ?: 1,
                };

                r = meter_open(&counter.meter, &recorder->inventory, spec, scope,
                               &(MeterSettings){ .per_cpu = scope->is_machine && !counting->own_only }, error);
                array_push(&counting->counters, counter);
                if (r < 0 && r != -EOPNOTSUPP)
                        return r;
        }
        return 0;
}

int method_count(Call *call, const msgpack_object *params, Error *error) {
        Counting *counting = call->state = memory_new(Counting, 1);
        int r;

        call->release = counting_release;
        if ((r = param_uint(params, "interval_ns", INTERVAL_MIN_NS, INTERVAL_MAX_NS, &counting->interval_ns, error)) <
                    0 ||
            (r = counting_open(counting, call, params, error)) < 0)
                return r;

        ARRAY_FOREACH(counter, &counting->counters)
                meter_start(&counter->meter);
        counting->started_ns = clock_now_ns(CLOCK_MONOTONIC);
        call->stop = counting_stop;
        alarm_init(&counting->alarm, call->server->event, on_alarm, call);
        counting_plan(counting);
        counting_send(call);
        return 0;
}
