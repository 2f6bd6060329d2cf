#include <inttypes.h>

#include "client/analysis/cost.h"
#include "client/base/json-writer.h"
#include "client/base/options.h"
#include "client/base/output.h"
#include "client/base/times.h"
#include "client/source/connection.h"
#include "client/source/status.h"
#include "proto/base/clock.h"

static const Option options[] = {
        { "json", 0, NULL, "Print the daemon's whole answer as JSON", option_flag },
        {},
};

static const Usage usage = {
        .synopsis = "status [OPTION]...",
        .description = "Shows what the daemon is doing and what it holds. Fails if none answers.\n",
        .examples = "cpuprof status\n"
                    "cpuprof status --json | jq .window.lost\n"
                    "cpuprof --host db1 status\n",
};

static uint64_t number(const msgpack_object *map, const char *key) {
        return value_uint(value_get(map, key), 0);
}

#define print_row(label, format, ...) print_line(stdout, "%-10s" format, label, ##__VA_ARGS__)

static void print_store(const char *label, const msgpack_object *store) {
        char start[TIME_TEXT_MAX_BYTES], end[TIME_TEXT_MAX_BYTES], size[AMOUNT_TEXT_MAX_BYTES];

        if (!store || !value_bool(value_get(store, "enabled"), true))
                print_row(label, "off");
        else if (!number(store, "start_ns"))
                print_row(label, "empty");
        else
                print_row(label, "%s to %s, %s", time_format(number(store, "start_ns"), start),
                          time_format(number(store, "end_ns"), end),
                          amount_format(number(store, "size_bytes"), "bytes", size));
}

static void print_memory(const msgpack_object *memory) {
        _cleanup_free_ char *problem = value_string(value_get(memory, "problem"));

        if (problem && *problem)
                print_row("Memory", "%s", problem);
        else if (memory)
                print_row("Memory", "sizes and kills, %s stacks",
                          value_bool(value_get(memory, "stacks"), false) ? "with" : "without");
}

static void print_status(const msgpack_object *status, const Endpoint *endpoint) {
        _cleanup_free_ char *version = value_string(value_get(status, "version"));
        _cleanup_free_ char *host = value_string(value_get(status, "host"));
        _cleanup_free_ char *group = value_string(value_get(status, "group"));
        const msgpack_object *cpus = value_get(status, "cpus"), *history = value_get(status, "history");
        _cleanup_free_ char *problem = value_string(value_get(history, "problem"));
        const msgpack_object *tracing = value_get(status, "tracing"), *resolver = value_get(status, "resolver");
        char started[TIME_TEXT_MAX_BYTES];

        print_row("Daemon", "cpuprofd %s on %s, PID %" PRIu64 ", since %s", version ?: "?", host ?: "?",
                  number(status, "pid"), time_format(number(status, "started_ns"), started));
        print_row("Socket", "%s, %" PRIu64 " connected", endpoint->socket, number(status, "connections"));
        print_row("Sampling", "%s%s, %" PRIu64 " Hz on %zu CPUs, keeping the last %g s",
                  value_bool(value_get(status, "sampling"), true) ? "on" : "paused",
                  value_bool(value_get(status, "on_demand"), false) ? " (on demand)" : "", number(status, "frequency"),
                  value_length(cpus), ns_to_seconds(number(status, "window_ns")));
        print_store("Window", value_get(status, "window"));
        print_row("Samples", "%" PRIu64 " in the window, %" PRIu64 " lost",
                  number(value_get(status, "window"), "samples"), status_lost(status, LOSS_MAX));
        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                if (status_lost(status, loss) > 0)
                        print_row("", "%" PRIu64 " lost to: %s", status_lost(status, loss), loss_name(loss));
        print_store("History", history);
        if (problem && *problem)
                print_row("", "paused: %s", problem);
        if (number(history, "damaged") > 0)
                print_row("", "damaged slices, which are skipped: %" PRIu64, number(history, "damaged"));
        print_memory(value_get(status, "memory"));
        print_row("Waits", "%s",
                  value_bool(value_get(tracing, "kept"), false)       ? "always traced"
                  : value_bool(value_get(tracing, "attached"), false) ? "traced, as someone looks"
                                                                      : "not traced");
        print_row("Resolver", "%" PRIu64 " restarts", number(resolver, "restarts"));
        if (number(resolver, "hints_refused") > 0)
                print_row("",
                          "%" PRIu64 " times the kernel's table of runtimes was full: those "
                          "processes lack their language's frames",
                          number(resolver, "hints_refused"));
        if (status_sees_all(status, false))
                print_row("You see", "every process");
        else
                print_row("You see", "your own processes; root and the group %s see all", group ?: "cpuprof");
}

int command_status(Endpoint *endpoint, char **argv) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        const msgpack_object *result;
        bool json = false;
        Error error;

        options_parse(&usage, (OptionGroup[]){ { "Output", options, &json }, {} }, endpoint, argv);
        if (connection_open(endpoint, false, &connection, &error) < 0 ||
            connection_call(connection, "status", NULL, &result, &error) < 0)
                return command_fail(&error);

        if (json)
                json_msgpack(&(JsonWriter){ stdout }, result);
        else
                print_status(result, endpoint);
        return EXIT_SUCCESS;
}
