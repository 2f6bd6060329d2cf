#include <signal.h>

#include "client/analysis/cost.h"
#include "client/base/output.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/model/memory-events.h"

#define DELAY_MIN_NS (10 * NS_PER_MSEC)
#define FUNCTIONS_MAX 1000

typedef struct Settings {
        const Source *source;
        FormatChoice choice;
        const Endpoint *endpoint;
        const char *output;
        bool watch, unfold;
        uint64_t delay_ns, n_functions;
} Settings;

static const Option options[] = {
        { "output", 'o', "FILE", "Replace FILE; its extension picks the format", OPTION_TEXT(Settings, output) },
        { "watch", 'w', NULL, "Write again at every heartbeat, until interrupted", OPTION_FLAG(Settings, watch) },
        { "delay", 'd', "SECONDS", "The heartbeat of --watch (1)", OPTION_DURATION(Settings, delay_ns, DELAY_MIN_NS) },
        { "unfold", 0, NULL, "Open the page of --html with nothing folded", OPTION_FLAG(Settings, unfold) },
        { "functions", 0, "N", "Add the N hottest functions to --metrics, which anyone may be able to read",
          OPTION_NUMBER(Settings, n_functions, 1, FUNCTIONS_MAX) },
        {},
};

static const Usage usage = {
        .synopsis = "dump [FORMAT] [OPTION]...",
        .description = "Writes the selected samples for scripts and other tools.\n",
        .examples = "cpuprof dump --json | jq '.processes[0]'\n"
                    "cpuprof dump --events --last 5s | jq '[.[].comm] | unique'\n"
                    "cpuprof dump --unit postgresql -o postgres.svg\n"
                    "cpuprof dump -o incident.cpuprof     save the window, to read with -i\n"
                    "cpuprof dump --watch -o now.json     keep the last minute in a file\n"
                    "cpuprof dump --metrics --watch -d 15 -o /var/lib/prometheus/node-exporter/cpuprof.prom\n",
};

static EventId choose_event(const Format *format, Profile *profile) {
        uint32_t n_events = profile_end(profile, ROW_EVENT) - 1;

        if (n_events > 1 && !format->has_all_events &&
            !(format->write == format_write_pprof && event_is_heap(profile, 1))) {
                _cleanup_free_ char *message = string_format("of the %u events, only %s is shown", n_events,
                                                             profile_string(profile, profile_event(profile, 1)->name));

                profile_warn(profile, "more-events", message, "choose another with --event");
        }
        return n_events > 0 ? 1 : 0;
}

static bool writes_page(const Settings *settings) {
        return settings->choice.format->write == format_write_html;
}

static bool writes_metrics(const Settings *settings) {
        return settings->choice.format->write == format_write_metrics;
}

/* Every kill that is kept, whatever the range; of a fleet, those in the range. NULL if the source does not know of
 * kills. */
static Profile *load_kills(const Settings *settings, Connection *connection) {
        Source source = *settings->source;
        _cleanup_(profile_freep) Profile *kills = NULL;
        Error ignored;

        if (!source.fleet.server.url) {
                source.query.last_ns = source.query.since_ns = source.query.until_ns = 0;
                source.since = source.until = NULL;
        }
        source.query.terms[FILTER_EVENT].items = &(Term){ .text = (char *) memory_event_name(MEMORY_KILLED) };
        source.query.terms[FILTER_EVENT].n = 1;
        if (connection)
                source_fetch(&source, connection, &kills, &ignored);
        else
                source_load(&source, settings->endpoint, &kills, &ignored);
        return kills && (!source.input || profile_end(kills, ROW_EVENT) > 1) ? TAKE_PTR(kills) : NULL;
}

/* A saved profile of no particular event also has the memory of the same selection, where the source knows that. */
static Profile *load_memory(const Settings *settings, const Profile *other) {
        _cleanup_(profile_freep) Profile *memory = NULL;
        const Query *query = &settings->source->query;
        Source source = *settings->source;
        Error ignored;

        if (settings->choice.format->write != format_write_saved || query->terms[FILTER_EVENT].n > 0 ||
            memory_event_of(other, 1) < MEMORY_EVENTS || strcmp(source.input ?: "", "-") == 0)
                return NULL;
        query_copy(&source.query, query);
        query_select_memory(&source.query);
        source.optional_detail &= DETAIL_LINES | DETAIL_ADDRESSES;

        int r = source_load(&source, settings->endpoint, &memory, &ignored);
        query_deinit(&source.query);
        return r >= 0 && memory_event_of(memory, 1) < MEMORY_EVENTS ? TAKE_PTR(memory) : NULL;
}

static void write_down(const Settings *settings) {
        _cleanup_(output_deinit) Output output = {};
        Error ignored;

        if (writes_metrics(settings) && settings->output && output_open(&output, settings->output, &ignored) == 0) {
                metrics_print_up(false, output.file);
                output_commit(&output, &ignored);
        }
}

/* Returns the exit status. `connection` may be NULL. */
static int write_profile(const Settings *settings, Connection *connection, Profile *profile, bool warn,
                         bool *ret_reader_gone) {
        EventId event = choose_event(settings->choice.format, profile);
        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, &settings->source->query);
        _cleanup_(profile_freep) Profile *kills =
                writes_metrics(settings) || writes_page(settings) ? load_kills(settings, connection) : NULL;
        _cleanup_(profile_freep) Profile *memory = load_memory(settings, profile);
        Dump dump = { profile,
                      event,
                      settings->source,
                      &warnings,
                      settings->choice.qualified,
                      settings->unfold,
                      .memory = memory,
                      .kills = kills,
                      .n_functions = settings->n_functions };
        _cleanup_(output_deinit) Output output = {};
        Error error;

        if (settings->choice.format->write == format_write_folded)
                profile_level_rates(profile);
        if (output_open(&output, settings->output, &error) < 0 ||
            settings->choice.format->write(&dump, output.file, &error) < 0)
                return command_fail(&error);

        int status = warnings_commit(&warnings, warn ? format_least_severity(settings->choice.format) : SEVERITY_NONE,
                                     settings->source->strict, &output);
        *ret_reader_gone = output.reader_gone;
        return status;
}

/* The connection is kept, as a daemon that samples on demand stops when its last client leaves. */
static int fetch_again(const Source *source, const Endpoint *endpoint, Connection **connection, Profile **ret_profile,
                       Error *error) {
        if (source->fleet.server.url)
                return source_load(source, endpoint, ret_profile, error);

        int r = *connection ? 0 : source_connect(source, endpoint, false, connection, error);

        if (r == 0)
                r = source_fetch(source, *connection, ret_profile, error);
        if (r < 0)
                connection_free(TAKE_PTR(*connection));
        return r;
}

/* A file that is being replaced has no name, so ending at any moment leaves the last whole one. */
static void end_watch(int number) {
        _exit(EXIT_SUCCESS);
}

static void sleep_until(uint64_t time_ns) {
        struct timespec time = { (time_t) (time_ns / NS_PER_SEC), (long) (time_ns % NS_PER_SEC) };

        while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
                continue;
}

static int dump_repeatedly(const Settings *settings, const Endpoint *endpoint) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        bool reader_gone = false;

        signal(SIGINT, end_watch);
        signal(SIGTERM, end_watch);
        for (bool first = true;; first = false) {
                uint64_t next_ns = clock_now_ns(CLOCK_MONOTONIC) + (settings->delay_ns ?: NS_PER_SEC);
                _cleanup_(profile_freep) Profile *profile = NULL;
                bool was_connected = connection;
                Error error;

                if (fetch_again(settings->source, endpoint, &connection, &profile, &error) == 0) {
                        int status = write_profile(settings, connection, profile, first, &reader_gone);

                        if (status != EXIT_SUCCESS || reader_gone)
                                return status;
                } else {
                        write_down(settings);
                        if (first || settings->source->strict)
                                return command_fail(&error);
                        if (was_connected)
                                log_warning("%s; trying again at every heartbeat", error.message);
                }

                profile_free(TAKE_PTR(profile));
                sleep_until(next_ns);
        }
}

int command_dump(Endpoint *endpoint, char **argv) {
        _cleanup_(source_deinit) Source source = {};
        _cleanup_(profile_freep) Profile *profile = NULL;
        Settings settings = { &source, .endpoint = endpoint };
        const OptionGroup groups[] = {
                format_options(&settings.choice, NULL), { "Output", options, &settings }, source_options(&source), {}
        };
        Error error;

        options_parse(&usage, groups, endpoint, argv);
        if (format_choose(&settings.choice, settings.output, formats, &source, &error) < 0)
                return usage_error("dump", "%s", error.message);
        if (settings.watch && source.input)
                return usage_error("dump", "--watch follows the daemon, and cannot be used with -i");
        if (settings.delay_ns && !settings.watch)
                return usage_error("dump", "--delay needs --watch");
        if (settings.unfold && !writes_page(&settings))
                return usage_error("dump", "--unfold needs --html; the other formats are always whole");
        if (settings.n_functions && !writes_metrics(&settings))
                return usage_error("dump", "--functions needs --metrics");

        if (settings.watch)
                return dump_repeatedly(&settings, endpoint);
        if (source_load(&source, endpoint, &profile, &error) < 0) {
                write_down(&settings);
                return command_fail(&error);
        }
        return write_profile(&settings, NULL, profile, true, &(bool){ false });
}
