#include "daemon/instruments/events/measurement.h"

#include "daemon/instruments/events/recording.h"
#include "proto/base/memory.h"

void measurement_deinit(Measurement *measurement) {
        array_deinit(&measurement->events);
        scope_deinit(&measurement->scope);
}

/* An item is a name, or a map with one and with a rate of its own. */
static int decode_event(Measurement *measurement, Inventory *inventory, const msgpack_object *item, Error *error) {
        _cleanup_free_ char *name = value_string(value_get(item, "name") ?: item);
        EventSpec spec;
        int r;

        if (!name)
                return error_set(error, EINVAL, "bad-request", "each of \"events\" must be a name, or a map with one");
        if ((r = event_spec_parse(inventory, name, &spec, error)) < 0 ||
            (r = param_uint(item, "period", 1, INT64_MAX, &spec.period, error)) < 0 ||
            (r = param_uint(item, "frequency", 1, INT64_MAX, &spec.frequency, error)) < 0)
                return r;
        if (spec.is_shared && scope_is_confined(&measurement->scope))
                return error_set(error, EPERM, "denied",
                                 "permission denied: the event '%s' also counts the work of others; use sudo", name);
        ARRAY_FOREACH(earlier, &measurement->events)
                if (strcmp(earlier->name, spec.name) == 0)
                        return 0;
        array_push(&measurement->events, spec);
        return 0;
}

static int decode_numbers(const msgpack_object *params, const char *key, uint64_t min, PidList *numbers, Error *error) {
        const msgpack_object *list = value_get(params, key);

        if (list && (value_length(list) == 0 || value_length(list) > QUERY_TERMS_MAX))
                return error_set(error, EINVAL, "bad-request", "\"%s\" must be a list of 1 to %d numbers", key,
                                 QUERY_TERMS_MAX);
        VALUE_FOREACH(item, list) {
                uint64_t number = value_uint(item, UINT64_MAX);

                if (number < min || number > INT32_MAX)
                        return error_set(error, EINVAL, "bad-request", "\"%s\" holds something out of range", key);
                array_push(numbers, (uint32_t) number);
        }
        return 0;
}

static int decode_cpus(Scope *scope, const Collector *collector, const msgpack_object *params, Error *error) {
        _cleanup_(array_cleanup) CpuList wanted = {};
        int r = decode_numbers(params, "cpus", 0, &wanted, error);

        if (r < 0)
                return r;
        if (wanted.n > 0 && !scope->is_machine)
                return error_set(error, EINVAL, "bad-request", "\"cpus\" is for the whole machine, not for processes");
        for (uint32_t cpu = 0; cpu < sampler_n_cpus(collector->sampler); cpu++)
                if (cpu_list_allows(&wanted, cpu))
                        array_push(&scope->cpus, cpu);
        ARRAY_FOREACH(cpu, &wanted)
                if (*cpu >= sampler_n_cpus(collector->sampler))
                        return error_set(error, ENOENT, "not-found", "this machine has no CPU %u", *cpu);
        return 0;
}

static int decode_scope(Scope *scope, const Session *session, const msgpack_object *params, Error *error) {
        _cleanup_(array_cleanup) PidList pids = {}, tids = {};
        uint64_t command = 0;
        int r;

        if ((r = decode_numbers(params, "pids", 1, &pids, error)) < 0 ||
            (r = decode_numbers(params, "tids", 1, &tids, error)) < 0 ||
            (r = param_uint(params, "command", 1, INT32_MAX, &command, error)) < 0)
                return r;
        if (command && pids.n + tids.n > 0)
                return error_set(error, EINVAL, "bad-request", "give either \"command\", or \"pids\" and \"tids\"");

        scope->is_machine = !command && pids.n + tids.n == 0;
        r = decode_cpus(scope, ((Recorder *) session->shared)->collector, params, error);
        if (r == 0 && command)
                r = scope_add_command(scope, (uint32_t) command, (uint32_t) session->caller_pid, error);
        for (size_t i = 0; r == 0 && i < pids.n; i++)
                r = scope_add_process(scope, pids.items[i], error);
        for (size_t i = 0; r == 0 && i < tids.n; i++)
                r = scope_add_thread(scope, tids.items[i], error);
        return r;
}

int measurement_decode(Measurement *measurement, const Session *session, const msgpack_object *params,
                       size_t max_events, Error *error) {
        const msgpack_object *events = value_get(params, "events");
        int r;

        *measurement = (Measurement){ .scope.access = session->access };
        if (value_length(events) == 0)
                return error_set(error, EINVAL, "bad-request", "\"events\" must be a list of events");
        if (value_length(events) > max_events)
                return error_set(error, E2BIG, "limit", "at most %zu events can be measured at once", max_events);
        VALUE_FOREACH(item, events)
                if ((r = decode_event(measurement, &((Recorder *) session->shared)->inventory, item, error)) < 0)
                        return r;
        return decode_scope(&measurement->scope, session, params, error);
}

int measurement_confine(Measurement *measurement, Error *error) {
        Scope *scope = &measurement->scope;

        if (!scope->is_machine || !scope_is_confined(scope) || scope->threads.n > 0)
                return 0;
        return scope_add_own(scope, error);
}

void measurement_set_costs(const Measurement *measurement, size_t events_per_spec, size_t costs[RESOURCES]) {
        const Scope *scope = &measurement->scope;
        size_t n_places = MAX(scope->threads.n, scope->is_machine ? scope->cpus.n : 0), n_codes = 0;

        ARRAY_FOREACH(spec, &measurement->events)
                n_codes += spec->n_codes;
        costs[RESOURCE_MEASUREMENTS] = 1;
        costs[RESOURCE_PERF_EVENTS] = n_codes * n_places * events_per_spec;
}
