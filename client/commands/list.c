#include <fnmatch.h>

#include "client/base/json-writer.h"
#include "client/base/options.h"
#include "client/base/output.h"
#include "client/source/connection.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define NAME_WIDTH 48

static const Option options[] = {
        { "json", 'j', NULL, "Print JSON", option_flag },
        {},
};

static const Usage usage = {
        .synopsis = "list [OPTION]... [hw|cache|sw|tracepoint|pmu|PATTERN]...",
        .description = "Lists the events that record, stat and top take with -e, and marks those that this machine\n"
                       "cannot count. A pattern is a glob, or a part of a name.\n",
        .examples = "cpuprof list sw\n"
                    "cpuprof list 'sched:*'\n",
        .max_arguments = SIZE_MAX,
        .choices = "hw cache sw tracepoint pmu",
};

typedef struct Kind {
        const char *name, *synonym, *title;
} Kind;

static const Kind kinds[] = {
        { "hw", "hardware", "Hardware events" },         { "sw", "software", "Software events" },
        { "cache", "hwcache", "Hardware cache events" }, { "pmu", "pmu", "Named events of this machine's PMUs" },
        { "tracepoint", "tracepoints", "Tracepoints" },
};

typedef struct Listing {
        char **words;
        bool as_json;
        JsonWriter json;
        size_t n_shown;
} Listing;

static const Kind *kind_find(const char *word) {
        for (const Kind *kind = kinds; kind < kinds + ELEMENTSOF(kinds); kind++)
                if (strcmp(word, kind->name) == 0 || strcmp(word, kind->synonym) == 0)
                        return kind;
        return NULL;
}

/* With no name: whether the words want all of this kind. */
static bool is_wanted(const Listing *listing, const Kind *kind, const char *name) {
        for (char **word = listing->words; *word; word++)
                if (kind_find(*word) ? kind_find(*word) == kind
                                     : name && (strcasestr(name, *word) || fnmatch(*word, name, FNM_CASEFOLD) == 0))
                        return true;
        return !*listing->words;
}

static void print_event(const msgpack_object *event, const char *name) {
        _cleanup_free_ char *alias = value_string(value_get(event, "alias"));
        _cleanup_free_ char *description = value_string(value_get(event, "description"));
        _cleanup_free_ char *names = alias && *alias ? string_format("%s OR %s", name, alias) : string_copy(name);
        const char *mark = !value_bool(value_get(event, "supported"), false) ? "[not supported]"
                           : !value_bool(value_get(event, "allowed"), false) ? "[needs sudo]"
                                                                             : "[available]";

        fputs("  ", stdout);
        printf("%*s ", MAX(NAME_WIDTH - (int) text_print(names, stdout), 0), "");
        printf(description && *description ? "%-16s" : "%s", mark);
        text_print(description ?: "", stdout);
        putchar('\n');
}

static void print_kind(Listing *listing, const Kind *kind, const msgpack_object *events) {
        size_t n_before = listing->n_shown;

        VALUE_FOREACH(event, events) {
                _cleanup_free_ char *name = value_string(value_get(event, "name"));

                if (!name || !value_is(value_get(event, "kind"), kind->name) || !is_wanted(listing, kind, name))
                        continue;
                if (listing->n_shown++ == n_before && !listing->as_json)
                        printf("%s%s:\n", n_before > 0 ? "\n" : "", kind->title);
                if (listing->as_json)
                        json_msgpack(&listing->json, event);
                else
                        print_event(event, name);
        }
        if (listing->as_json || !is_wanted(listing, kind, NULL))
                return;
        if (strcmp(kind->name, "pmu") == 0)
                printf("%sRaw codes, where the CPU has counters:\n"
                       "  rNNN                                             In hexadecimal, such as r20d1\n"
                       "  cpu/event=0xd1,umask=0x20/                       By the PMU's terms in sysfs\n",
                       listing->n_shown++ > 0 ? "\n" : "");
        else if (listing->n_shown == n_before && strcmp(kind->name, "tracepoint") == 0)
                log_warning("the daemon finds no tracepoints; run 'sudo mount -t tracefs nodev /sys/kernel/tracing'");
}

static void print_kinds(Listing *listing, const msgpack_object *events) {
        for (const Kind *kind = kinds; kind < kinds + ELEMENTSOF(kinds); kind++)
                print_kind(listing, kind, events);
}

int command_list(Endpoint *endpoint, char **argv) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        _cleanup_(packer_deinit) Packer params = params_new();
        _cleanup_(output_deinit) Output output = {};
        Listing listing = { .json = { stdout } };
        const OptionGroup groups[] = { { "Output", options, &listing.as_json }, {} };
        const msgpack_object *result;
        Error error;
        char **words = listing.words = options_parse(&usage, groups, endpoint, argv);

        if (words[0] && !words[1] && kind_find(*words))
                pack_string(pack_key(&params, "kind"), kind_find(*words)->name);
        if (connection_open(endpoint, /* may_start_daemon= */ true, &connection, &error) < 0 ||
            connection_call(connection, "events", &params, &result, &error) < 0 ||
            output_open(&output, NULL, &error) < 0)
                return command_fail(&error);

        if (!listing.as_json)
                print_kinds(&listing, value_get(result, "events"));
        else
                JSON_OBJECT(&listing.json)
                        JSON_ARRAY(json_key(&listing.json, "events"))
                                print_kinds(&listing, value_get(result, "events"));
        if (output_commit(&output, &error) < 0)
                return command_fail(&error);
        if (listing.n_shown > 0 || !*words || kind_find(*words))
                return EXIT_SUCCESS;
        log_error("no event matches '%s'; give hw, cache, sw, tracepoint, pmu, or a part of a name", *words);
        return EXIT_FAILURE;
}
