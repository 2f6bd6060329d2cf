#include "client/fleet/push.h"

#include "proto/base/clock.h"
#include "proto/base/text.h"

#define DAY_NS (86400 * NS_PER_SEC)
#define LABELS_MAX 32
#define LABEL_MAX_BYTES 256
/* A series has 30 labels by default, of which the server adds 4 and cpuprof up to 9. */
#define PYROSCOPE_LABELS_MAX 16

/* By Option.value. */
static const Destination *const destinations[] = { &clickhouse_destination, &otlp_destination, &pyroscope_destination };

static int take_destination(void *field, const Option *option, const char *argument, Error *error) {
        Push *push = field;

        if (EXCHANGE(push->destination, destinations[option->value]))
                return error_usage(error, "give one destination; each needs a 'cpuprof push' of its own");
        return option_url(&push->server.url, option, argument, error);
}

static int take_label(void *field, const Option *option, const char *argument, Error *error) {
        Words *labels = field;
        size_t n = strcspn(argument, "=");

        if (n == 0 || !argument[n] || strlen(argument) > LABEL_MAX_BYTES || labels->n == LABELS_MAX)
                return error_usage(error, "give KEY=VALUE, in at most %d bytes and %d times", LABEL_MAX_BYTES,
                                   LABELS_MAX);
        if (!text_is_valid(argument, strlen(argument)))
                return error_usage(error, "it is not UTF-8");
        ARRAY_FOREACH(label, labels)
                if (strncmp(*label, argument, n + 1) == 0)
                        return error_usage(error, "'%.*s' has a value already", (int) n, argument);
        array_push(labels, argument);
        return 0;
}

static int take_tenant(void *field, const Option *option, const char *argument, Error *error) {
        if (!*argument || text_unquoted_length(argument, strlen(argument)) < strlen(argument))
                return error_usage(error, "give a tenant's ID, in printable ASCII");
        return option_text(field, option, argument, error);
}

static const Option options[] = {
        { "clickhouse", 0, "URL", "ClickHouse's HTTP address, such as https://USER@HOST:8443", take_destination },
        { "otlp", 0, "URL", "OpenTelemetry's OTLP/HTTP: alpha, v1development of proto 1.11", take_destination,
          .value = 1 },
        { "pyroscope", 0, "URL", "Pyroscope's address, such as http://HOST:4040", take_destination, .value = 2 },
        { "label", 0, "KEY=VALUE", "Describe this host, as in region=eu", take_label, offsetof(Push, labels),
          .repeats = true },
        { "once", 0, NULL, "Send all that is due, up to now, and end", OPTION_FLAG(Push, once) },
        { "interval", 0, "DURATION", "How often to send: 10s, or more",
          OPTION_DURATION(Push, interval_ns, 10 * NS_PER_SEC) },
        { "name", 0, "NAME", "Call this host so, and not by its host name", OPTION_TEXT(Push, host) },
        { "cmdlines", 0, NULL, "Send command lines and titles too, where history has them",
          OPTION_FLAG(Push, cmdlines) },
        { "password-file", 0, "FILE", "Holds the password of the URL's user", OPTION_TEXT(Push, server.password_file) },
        { "ca-file", 0, "FILE", "Check the server's certificate against this", OPTION_TEXT(Push, server.ca_file) },
        { "cluster", 0, "NAME", "ClickHouse: make the tables on this cluster", OPTION_TEXT(Push, cluster) },
        { "retention", 0, "DURATION", "ClickHouse: how long the tables keep samples (30d)",
          OPTION_DURATION(Push, retention_ns, DAY_NS) },
        { "state-dir", 0, "DIR", "Others: where to note what was sent (~/.local/state/cpuprof)",
          OPTION_TEXT(Push, state_dir) },
        { "tenant", 0, "ID", "Others: the X-Scope-OrgID for a server with several tenants", take_tenant,
          offsetof(Push, tenant) },
        {},
};

static const Usage usage = {
        .synopsis = "push [OPTION]...",
        .description = "Sends this host's history to a server as it is written: all that this user may see.\n"
                       "After a failure it waits, and catches up from history.\n",
        .examples = "cpuprof push --clickhouse http://127.0.0.1:8123 --label region=eu\n"
                    "cpuprof push --clickhouse https://writer@ch1:8443 --password-file secret --once\n",
};

static int check_options(const Push *push, Error *error) {
        if (!push->destination)
                return error_usage(error, "give a destination, such as --clickhouse URL");
        if (push->destination->resume && (push->state_dir || push->tenant))
                return error_usage(error, "--state-dir and --tenant are for --otlp and --pyroscope");
        if (!push->destination->resume && (push->cluster || push->retention_ns))
                return error_usage(error, "--cluster and --retention are for --clickhouse");
        if (push->destination == &pyroscope_destination && push->cmdlines)
                return error_usage(error, "--pyroscope cannot take --cmdlines, as each would be a new series");
        if (push->destination == &pyroscope_destination && push->labels.n > PYROSCOPE_LABELS_MAX)
                return error_usage(error, "--pyroscope takes at most %d labels", PYROSCOPE_LABELS_MAX);
        if (push->once && push->interval_ns)
                return error_usage(error, "give either --once or --interval");
        return 0;
}

int command_push(Endpoint *endpoint, char **argv) {
        Push push = {};
        Error error;
        int r;

        options_parse(&usage, (OptionGroup[]){ { "Destination", options, &push }, {} }, endpoint, argv);
        r = check_options(&push, &error);
        push.interval_ns = push.interval_ns ?: 10 * NS_PER_SEC;
        push.retention_ns = push.retention_ns ?: 30 * DAY_NS;
        if (r >= 0)
                r = push_run(&push, endpoint, &error);
        array_deinit(&push.labels);
        return r < 0 ? command_fail(&error) : EXIT_SUCCESS;
}
