#include "proto/base/memory.h"
#include "client/analysis/fold.h"
#include "client/base/csv.h"
#include "client/commands/memory/tables.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"

#define TEXT_MAX_ROWS 10
#define STEP_MAX_ROWS 3
#define NOT_GIVEN UINT64_MAX

typedef struct Settings {
        FormatChoice choice; /* no format is text */
        bool unfold;
        unsigned by_growth;
        uint64_t max_rows, max_frames, every_ns;
        const char *output;
} Settings;

static const Option options[] = {
        { "sort", 's', "KEY", "Order processes by rss or by growth", OPTION_CHOICE(Settings, by_growth, "rss growth") },
        { "limit", 'n', "N", "At most N rows in each table; 0 is all (10, in text)",
          OPTION_NUMBER(Settings, max_rows, 0, UINT32_MAX) },
        { "depth", 0, "N", "At most N frames of a stack in text; 0 is all (8)",
          OPTION_NUMBER(Settings, max_frames, 0, UINT32_MAX) },
        { "every", 0, "DURATION", "A time series, in steps of 10s, 1h, ...",
          OPTION_DURATION(Settings, every_ns, NS_PER_SEC) },
        { "output", 'o', "FILE", "Replace FILE; its extension picks the format", OPTION_TEXT(Settings, output) },
        { "unfold", 0, NULL, FOLD_OPTION_HELP, OPTION_FLAG(Settings, unfold) },
        {},
};

static const Usage usage = {
        .synopsis = "memory [FORMAT] [OPTION]...",
        .description = "Shows who holds memory at the end of the range, who grew in it, which stacks first touched\n"
                       "what is resident, and whom the OOM killer killed. With no range, it shows every kill that is "
                       "kept.\n",
        .examples = "cpuprof memory\n"
                    "cpuprof memory --since -1d --sort growth\n"
                    "cpuprof memory --unit shop --since -12h --every 1h\n"
                    "cpuprof memory --unit shop -o shop.html      the stacks as a flame graph\n",
};

/* The other formats have the stacks alone, but for a saved profile, which has everything. */
static bool has_tables(const Format *format) {
        return !format || format->write == format_write_json || format->write == format_write_csv;
}

static void print_tables(const Settings *settings, const Source *source, const Profile *profile,
                         const Warnings *warnings, FILE *file) {
        const Format *format = settings->choice.format;
        _cleanup_(memory_tables_deinit) MemoryTables tables =
                memory_tables_build(profile, settings->every_ns, settings->by_growth,
                                    !format && !settings->unfold && fold_suits(&source->query));
        _cleanup_(csv_closep) FILE *csv = format && format->write == format_write_csv
                                                  ? csv_open(file, "processes", "pid,process,rss_bytes,growth_bytes")
                                                  : NULL;
        uint64_t text_rows = settings->every_ns ? STEP_MAX_ROWS : TEXT_MAX_ROWS;
        uint64_t max_rows = settings->max_rows != NOT_GIVEN ? settings->max_rows : format ? 0 : text_rows;

        if (format)
                memory_print_json(&tables, warnings, max_rows, csv ?: file);
        else
                memory_print_text(&tables, source, max_rows, settings->max_frames, file);
}

static int write_memory(const Settings *settings, const Source *source, const Profile *profile) {
        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, &source->query);
        Dump dump = { profile,   profile_end(profile, ROW_EVENT) > 1, source,
                      &warnings, settings->choice.qualified,          settings->unfold };
        const Format *format = settings->choice.format;
        _cleanup_(output_deinit) Output output = {};
        Error error;

        if (output_open(&output, settings->output, &error) < 0 ||
            (!has_tables(format) && format->write(&dump, output.file, &error) < 0))
                return command_fail(&error);
        if (has_tables(format))
                print_tables(settings, source, profile, &warnings, output.file);
        return warnings_commit(&warnings, format ? format_least_severity(format) : SEVERITY_NOTE, source->strict,
                               &output);
}

int command_memory(Endpoint *endpoint, char **argv) {
        _cleanup_(source_deinit) Source source = {};
        _cleanup_(profile_freep) Profile *profile = NULL;
        Settings settings = { .choice.is_of_bytes = true, .max_rows = NOT_GIVEN, .max_frames = 8 };
        const OptionGroup groups[] = {
                { "Memory", options, &settings },
                format_options(&settings.choice, "Processes, units, stacks and kills"),
                source_options(&source),
                {},
        };
        Error error;

        options_parse(&usage, groups, endpoint, argv);
        if (source.query.terms[FILTER_EVENT].n > 0 || source.query.terms[FILTER_CPU].n > 0)
                return usage_error("memory", "--event and --cpu do not apply to sizes");
        if (format_choose(&settings.choice, settings.output, NULL, &source, &error) < 0)
                return command_fail(&error);

        const Format *format = settings.choice.format;
        if (!has_tables(format) && (settings.by_growth || settings.max_rows != NOT_GIVEN))
                return usage_error("memory", "--sort and --limit apply to text, JSON and CSV");
        if (settings.every_ns && format && format->write != format_write_json)
                return usage_error("memory", "--every applies to text and JSON");

        source.query.step_ns = settings.every_ns ?: source.query.step_ns;
        source.optional_detail &= DETAIL_LINES | DETAIL_ADDRESSES;
        if (has_tables(format) || format->has_all_events)
                query_select_memory(&source.query);
        else
                array_push(&source.query.terms[FILTER_EVENT],
                           (Term){ .text = string_copy(memory_event_name(MEMORY_TOUCHED)) });
        if (source_load(&source, endpoint, &profile, &error) < 0)
                return command_fail(&error);

        /* Headings and warnings tell of the user's own selection. */
        Source asked = source;
        asked.query.terms[FILTER_EVENT].n = 0;
        return write_memory(&settings, &asked, profile);
}
