#include <inttypes.h>
#include <stdarg.h>

#include "client/analysis/cost.h"
#include "client/base/json-writer.h"
#include "client/base/options.h"
#include "client/base/times.h"
#include "client/source/connection.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

static const Option options[] = {
        { "json", 0, NULL, "Print the daemon's whole answer as JSON" },
        {},
};

static const Usage usage = {
        .synopsis = "status [OPTION]...",
        .description = "Shows what the daemon is doing and what it holds. Fails if none answers.\n",
        .examples = "cpuprof status\n"
                    "cpuprof status --json | jq .window.lost\n"
                    "cpuprof --host db1 status\n",
};

static int take_json(void *userdata, int id, const char *argument, Error *error) {
        *(bool *) userdata = true;
        return 0;
}

static uint64_t number(const msgpack_object *map, const char *key) {
        return value_uint(value_get(map, key), 0);
}

__attribute__((format(printf, 2, 3))) static void print_row(const char *label, const char *format, ...) {
        char text[1024], printable[2048];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);
        printf("%-10s%s\n", label, text_printable(text, printable, sizeof(printable)));
}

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

static void print_samples(const msgpack_object *window) {
        const msgpack_object *lost = value_get(window, "lost");
        uint64_t n_lost = 0;

        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                n_lost += number(lost, loss_name(loss));
        print_row("Samples", "%" PRIu64 " in the window, %" PRIu64 " lost", number(window, "samples"), n_lost);
        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                if (number(lost, loss_name(loss)) > 0)
                        print_row("", "%" PRIu64 " lost to: %s", number(lost, loss_name(loss)), loss_name(loss));
}

static void print_status(const msgpack_object *status, const Endpoint *endpoint) {
        _cleanup_free_ char *version = value_string(value_get(status, "version"));
        _cleanup_free_ char *host = value_string(value_get(status, "host"));
        _cleanup_free_ char *group = value_string(value_get(status, "group"));
        const msgpack_object *cpus = value_get(status, "cpus"), *history = value_get(status, "history");
        _cleanup_free_ char *problem = value_string(value_get(history, "problem"));
        const msgpack_object *tracing = value_get(status, "tracing");
        char started[TIME_TEXT_MAX_BYTES];

        print_row("Daemon", "cpuprofd %s on %s, PID %" PRIu64 ", since %s", version ?: "?", host ?: "?",
                  number(status, "pid"), time_format(number(status, "started_ns"), started));
        print_row("Socket", "%s, %" PRIu64 " connected", endpoint->socket, number(status, "connections"));
        print_row("Sampling", "%s%s, %" PRIu64 " Hz on %zu CPUs, keeping the last %g s",
                  value_bool(value_get(status, "sampling"), true) ? "on" : "paused",
                  value_bool(value_get(status, "on_demand"), false) ? " (on demand)" : "", number(status, "frequency"),
                  value_length(cpus), ns_to_seconds(number(status, "window_ns")));
        print_store("Window", value_get(status, "window"));
        print_samples(value_get(status, "window"));
        print_store("History", history);
        if (problem && *problem)
                print_row("", "paused: %s", problem);
        if (number(history, "damaged") > 0)
                print_row("", "damaged slices, which are skipped: %" PRIu64, number(history, "damaged"));
        print_row("Waits", "%s",
                  value_bool(value_get(tracing, "kept"), false)       ? "always traced"
                  : value_bool(value_get(tracing, "attached"), false) ? "traced, as someone looks"
                                                                      : "not traced");
        print_row("Resolver", "%" PRIu64 " restarts", number(value_get(status, "resolver"), "restarts"));
        if (value_bool(value_get(status, "sees_all"), false))
                print_row("You see", "every process");
        else
                print_row("You see", "your own processes; root and the group %s see all", group ?: "cpuprof");
}

int command_status(Endpoint *endpoint, int argc, char **argv) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        const msgpack_object *result;
        bool json = false;
        Error error;
        int status;

        if (options_parse(&usage, (OptionGroup[]){ { "Output", options, take_json, &json }, {} }, endpoint, argc, argv,
                          &status) < 0)
                return status;
        if (connection_open(endpoint, 0, &connection, &error) < 0 ||
            connection_call(connection, "status", NULL, &result, &error) < 0)
                return command_fail(&error);

        if (json)
                json_msgpack(&(JsonWriter){ stdout }, result);
        else
                print_status(result, endpoint);
        return EXIT_SUCCESS;
}
