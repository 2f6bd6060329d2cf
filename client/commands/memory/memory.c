#include "client/commands/memory/tables.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"

#define TEXT_MAX_ROWS 10
#define STEP_MAX_ROWS 3
#define NOT_GIVEN UINT64_MAX

typedef struct Settings {
        bool json;
        unsigned by_growth;
        uint64_t max_rows, max_frames, every_ns;
        const char *output;
} Settings;

static const Option options[] = {
        { "json", 0, NULL, "Print processes, units, stacks and kills as JSON", OPTION_FLAG(Settings, json) },
        { "sort", 's', "KEY", "Order processes by rss or by growth", OPTION_CHOICE(Settings, by_growth, "rss growth") },
        { "limit", 0, "N", "At most N rows in each table; 0 is all (10, in text)",
          OPTION_NUMBER(Settings, max_rows, 0, UINT32_MAX) },
        { "frames", 0, "N", "At most N frames of a stack in text; 0 is all (8)",
          OPTION_NUMBER(Settings, max_frames, 0, UINT32_MAX) },
        { "every", 0, "DURATION", "A time series, in steps of 10s, 1h, ...",
          OPTION_DURATION(Settings, every_ns, NS_PER_SEC) },
        { "output", 'o', "FILE", "Write to FILE; one that ends in .cpuprof is a saved profile",
          OPTION_TEXT(Settings, output) },
        {},
};

static const Usage usage = {
        .synopsis = "memory [OPTION]...",
        .description = "Shows who holds memory at the end of the range, who grew in it, which stacks first touched\n"
                       "what is resident, and whom the OOM killer killed. With no range, it shows every kill that is "
                       "kept.\n",
        .examples = "cpuprof memory\n"
                    "cpuprof memory --since -1d --sort growth\n"
                    "cpuprof memory --unit shop --since -12h --every 1h\n"
                    "cpuprof dump -e memory --unit shop -o shop.html      the stacks as a flame graph\n",
};

static int print_memory(const Settings *settings, const Source *source, const Profile *profile, bool saves) {
        _cleanup_(memory_tables_deinit) MemoryTables tables =
                memory_tables_build(profile, settings->every_ns, settings->by_growth);
        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(tables.profile, &source->query);
        _cleanup_(output_deinit) Output output = {};
        Error error;

        if (output_open(&output, settings->output, &error) < 0 ||
            (saves && format_write_saved(&(Dump){ .profile = profile }, output.file, &error) < 0))
                return command_fail(&error);
        if (settings->json)
                memory_print_json(&tables, &warnings, settings->max_rows, output.file);
        else if (!saves)
                memory_print_text(&tables, source, settings->max_rows, settings->max_frames, output.file);
        return warnings_commit(&warnings, settings->json ? SEVERITY_MISSING : SEVERITY_NOTE, source->strict, &output);
}

int command_memory(Endpoint *endpoint, char **argv) {
        _cleanup_(source_deinit) Source source = {};
        _cleanup_(profile_freep) Profile *profile = NULL;
        Settings settings = { .max_rows = NOT_GIVEN, .max_frames = 8 };
        const OptionGroup groups[] = { { "Memory", options, &settings }, source_options(&source), {} };
        Error error;

        options_parse(&usage, groups, endpoint, argv);
        if (source.query.terms[FILTER_EVENT].n > 0 || source.query.terms[FILTER_CPU].n > 0)
                return usage_error("memory", "--event and --cpu do not apply to sizes");
        if (settings.max_rows == NOT_GIVEN)
                settings.max_rows = settings.json ? 0 : settings.every_ns ? STEP_MAX_ROWS : TEXT_MAX_ROWS;

        const Format *format = format_for_path(settings.output ?: "");
        bool saves = !settings.json && format && format->write == format_write_saved;
        source.query.step_ns = settings.every_ns ?: saves;
        query_select_memory(&source.query);
        return source_load(&source, endpoint, &profile, &error) < 0 ? command_fail(&error)
                                                                    : print_memory(&settings, &source, profile, saves);
}
