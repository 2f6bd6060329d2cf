#include "client/analysis/fold.h"
#include "client/analysis/lifetime.h"
#include "client/base/csv.h"
#include "client/base/output.h"
#include "client/commands/report/print.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define TERMINAL_MAX_ROWS 40
#define INTERVAL_MAX_ROWS 5
#define NOT_GIVEN UINT64_MAX

typedef struct Settings {
        Source *source;
        Layout layout;
        FormatChoice export; /* one of dump's, in place of rows */
        bool json, csv, wants_graph, unfold;
        const char *graph_mode, *output;
} Settings;

static int take_percent(void *field, const Option *option, const char *argument, Error *error) {
        double *percent = field;
        char *end;

        *percent = strtod(argument, &end);
        if (end == argument || end[*end == '%'] || !(*percent >= 0 && *percent <= 100))
                return error_usage(error, "'%s' is not a percentage from 0 to 100", argument);
        return 0;
}

static int take_keys(void *keys, const Option *option, const char *argument, Error *error) {
        return sort_keys_parse(keys, argument, error);
}

static int take_children(void *settings, const Option *option, const char *argument, Error *error) {
        ((Settings *) settings)->layout.children = option->value;
        return 0;
}

static int take_graph(void *settings, const Option *option, const char *argument, Error *error) {
        ((Settings *) settings)->wants_graph = true;
        ((Settings *) settings)->graph_mode = argument;
        return 0;
}

static const Option options[] = {
        { "json", 0, NULL, "Print flat rows as JSON", OPTION_FLAG(Settings, json) },
        { "csv", 0, NULL, "Print them as CSV", OPTION_FLAG(Settings, csv) },
        { "qualified", 0, NULL, "Tell functions of one name apart in JSON, as text does",
          OPTION_FLAG(Settings, layout.qualified) },
        { "sort", 's', "KEYS", "What tells rows apart (comm,dso,sym)", take_keys, offsetof(Settings, layout.keys),
          .repeats = true, .choices = SORT_KEY_NAMES },
        { "limit", 0, "N", "At most N rows; 0 is all (40 on a terminal)",
          OPTION_NUMBER(Settings, layout.max_rows, 0, UINT32_MAX) },
        { "percent-limit", 0, "N", "Leave out what has less than N% of the samples", take_percent,
          offsetof(Settings, layout.min_percent) },
        { "children", 0, NULL, "Order by a function's cost with all that it calls", take_children,
          .value = CHILDREN_FIRST },
        { "no-children", 0, NULL, "Show only a function's own cost", take_children, .value = CHILDREN_HIDDEN },
        { "call-graph", 'g', "[MODE]", "Show callers below each row; with --children, callees", take_graph },
        { "callers", 0, "SYM", "Show who calls this function", OPTION_TEXT(Settings, layout.callers) },
        { "callees", 0, "SYM", "Show what this function calls", OPTION_TEXT(Settings, layout.callees) },
        { "unfold", 0, NULL, FOLD_OPTION_HELP, OPTION_FLAG(Settings, unfold) },
        { "every", 0, "DURATION", "A time series, in steps of 100ms, 1s, 1m, ...",
          OPTION_DURATION(Settings, layout.every_ns, 10 * NS_PER_MSEC) },
        { "output", 'o', "FILE", "Write to FILE; .json, .csv, .svg and .html pick the format",
          OPTION_TEXT(Settings, output) },
        /* What these ask of perf is always so here. */
        { "stdio", 0, NULL, NULL },
        { "header", 0, NULL, NULL },
        { "inline", 0, NULL, NULL },
        { "force", 'f', NULL, NULL },
        { "show-nr-samples", 'n', NULL, NULL },
        {},
};

static const Usage usage = {
        .synopsis = "report [OPTION]...",
        .description = "Lists what is hottest, in the live window, in history or in a saved profile.\n"
                       "Share is of the selected samples; CPU% is 100 for each core.\n"
                       "Keys: " SORT_KEY_NAMES ".\n",
        .examples = "cpuprof report --last 10s --unit postgresql\n"
                    "cpuprof report -i profile.cpuprof --children -g\n"
                    "cpuprof report --callers malloc --process nginx\n"
                    "cpuprof report --since -2h --every 1m\n"
                    "cpuprof report --json --sort process | jq -e 'any(.rows[]; .cores > 4)'\n",
        .max_arguments = 1, /* perf takes the mode of -g as a word of its own */
        .choices = "",
};

static void settings_complete(Settings *settings) {
        Layout *layout = &settings->layout;
        bool has_relation = layout->callers || layout->callees;
        Error unused;

        layout->totals_only = layout->every_ns && layout->keys.n == 0 && !has_relation;
        if (layout->keys.n == 0) {
                const char *keys = layout->totals_only ? "process" : has_relation ? "dso,sym" : "comm,dso,sym";

                sort_keys_parse(&layout->keys, keys, &unused);
        }
        if (settings->source->query.detail & DETAIL_LINES && !layout->totals_only)
                sort_keys_parse(&layout->keys, "srcline", &unused);
        if (!layout->keys.have_frames)
                layout->children = CHILDREN_HIDDEN;
        layout->graph = settings->wants_graph && !settings->json && !strstr(settings->graph_mode ?: "", "none");
        layout->for_people = !settings->json;
        layout->qualified |= !settings->json;
        layout->needs_self = settings->json || layout->every_ns || layout->graph;

        if (layout->max_rows == NOT_GIVEN && !settings->json && layout->every_ns)
                layout->max_rows = INTERVAL_MAX_ROWS;
        else if (layout->max_rows == NOT_GIVEN && !settings->json && !settings->output && isatty(STDOUT_FILENO))
                layout->max_rows = TERMINAL_MAX_ROWS;

        settings->source->query.detail |= layout->keys.detail;
        settings->source->by_host |= sort_keys_have(&layout->keys, "host");
        settings->source->fleet.grain = sort_keys_have(&layout->keys, "pid") ? GRAIN_PROCESS : GRAIN_PROGRAM;
        settings->source->fleet.needs_no_frames = !layout->keys.have_frames &&
                                                  !sort_keys_have(&layout->keys, "category") && !layout->graph &&
                                                  !has_relation;
        settings->source->query.step_ns = layout->every_ns;
        settings->source->query.innermost_suffices =
                layout->children == CHILDREN_HIDDEN && !layout->graph && !has_relation;
}

/* An export has every stack, and no rows to shape. */
static const char *option_of_rows(const Settings *settings) {
        const Layout *layout = &settings->layout;

        return layout->keys.n > 0              ? "--sort"
               : layout->every_ns              ? "--every"
               : layout->callers               ? "--callers"
               : layout->callees               ? "--callees"
               : layout->max_rows != NOT_GIVEN ? "--limit"
               : layout->min_percent >= 0      ? "--percent-limit"
                                               : NULL;
}

/* CSV is made from the JSON. */
static int settings_choose_format(Settings *settings, Error *error) {
        const Format *format = settings->json || settings->csv ? NULL : format_for_path(settings->output ?: "");

        if (settings->json && settings->csv)
                return error_usage(error, "give either --json or --csv");
        settings->csv |= format && format->write == format_write_csv;
        settings->json |= settings->csv || (format && format->write == format_write_json);
        if (settings->json)
                return 0;
        if (format && option_of_rows(settings))
                return error_usage(error,
                                   "%s shapes rows, and %s would hold whole stacks; leave it out, or write text, "
                                   ".csv or .json",
                                   option_of_rows(settings), settings->output);
        return format_choose(&settings->export, settings->output, NULL, settings->source, error);
}

/* JSON holds the warnings itself, and names matter only where they are shown. */
static Severity least_severity(const Settings *settings) {
        if (settings->json)
                return settings->csv ? SEVERITY_NOTE : SEVERITY_MISSING;
        return settings->layout.graph || settings->layout.keys.have_frames ? SEVERITY_NAMES : SEVERITY_NOTE;
}

/* Text that names functions is folded, but for the one that was asked about. A table of modules stays as it is. */
static bool wants_folding(const Settings *settings) {
        const Layout *layout = &settings->layout;
        bool names_functions = layout->graph || sort_keys_have(&layout->keys, "sym");

        return !settings->json && !settings->unfold && names_functions && fold_suits(&settings->source->query);
}

static const char *function_asked_about(const Settings *settings) {
        const Query *query = &settings->source->query;
        const char *selected = query->terms[FILTER_SYM].n > 0 ? query->terms[FILTER_SYM].items->text : NULL;

        return settings->layout.callers ?: settings->layout.callees ?: selected;
}

/* A range that was asked for is kept. */
static void follow_lifetime(Settings *settings, Profile *profile) {
        const Source *source = settings->source;
        TimeRange lifetime = settings->layout.every_ns ? (TimeRange){} : lifetime_find(profile, &source->query);

        settings->layout.lifetime_ns = lifetime.until_ns - lifetime.since_ns;
        if (settings->layout.lifetime_ns && !source->since && !source->until && !source->query.last_ns)
                lifetime_trim(profile, lifetime);
}

static bool has_titles(const Profile *profile) {
        for (ProcessId id = 1; id < profile_end(profile, ROW_PROCESS); id++)
                if (profile_process(profile, id)->title)
                        return true;
        return false;
}

static void warn_of_history(const Layout *layout, Profile *profile) {
        if (layout->every_ns && layout->every_ns < profile->resolution_ns)
                profile_warn(profile, "coarse", "some steps are longer than --every, as history has no finer ones",
                             "only the window has the time of each sample");
        if (profile->resolution_ns && sort_keys_have(&layout->keys, "title") && !has_titles(profile))
                profile_warn(profile, "no-titles", "this range of history has no titles, so programs are shown",
                             "history keeps them with history-cmdlines = yes in cpuprofd.conf");
}

static char *list_main_keys(const Layout *layout) {
        char *text = string_copy(layout->every_ns ? "time," : "");

        for (size_t i = 0; !layout->totals_only && i < layout->keys.n; i++)
                free(EXCHANGE(text, string_format("%s%s,", text, layout->keys.items[i]->name)));
        free(EXCHANGE(text, string_format("%ssamples,cores,percent", text)));
        return text;
}

static int print_report(const Settings *settings, Profile *profile) {
        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, &settings->source->query);
        _cleanup_(report_deinit) Report report = {};
        _cleanup_(output_deinit) Output output = {};
        Error error;

        if (wants_folding(settings) || settings->layout.callers || settings->layout.callees)
                warnings_narrow_to_functions(&warnings, profile, wants_folding(settings), settings->layout.callers,
                                             settings->layout.callees);

        bool is_folded = wants_folding(settings) && profile_fold(profile, function_asked_about(settings));
        if (report_build(&report, &settings->layout, profile, &error) < 0 ||
            output_open(&output, settings->output, &error) < 0)
                return command_fail(&error);
        if (settings->json) {
                _cleanup_free_ char *keys = list_main_keys(&settings->layout);
                _cleanup_(csv_closep) FILE *csv = settings->csv ? csv_open(output.file, "rows", keys) : NULL;

                report_print_json(&report, &warnings, csv ?: output.file);
        } else
                report_print_text(&report, settings->source, is_folded, output.file);
        return warnings_commit(&warnings, least_severity(settings), settings->source->strict, &output);
}

static int export_profile(const Settings *settings, const Profile *profile) {
        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, &settings->source->query);
        _cleanup_(output_deinit) Output output = {};
        Dump dump = { profile,   profile_end(profile, ROW_EVENT) > 1, settings->source,
                      &warnings, settings->layout.qualified,          settings->unfold };
        Error error;

        if (output_open(&output, settings->output, &error) < 0 ||
            settings->export.format->write(&dump, output.file, &error) < 0)
                return command_fail(&error);
        return warnings_commit(&warnings, SEVERITY_NOTE, settings->source->strict, &output);
}

int command_report(Endpoint *endpoint, char **argv) {
        _cleanup_(source_deinit) Source source = {};
        _cleanup_(profile_freep) Profile *profile = NULL;
        Settings settings = { &source, { .max_rows = NOT_GIVEN, .min_percent = -1 } };
        const OptionGroup groups[] = { { "Report", options, &settings }, source_options(&source), {} };
        const char *word = *options_parse(&usage, groups, endpoint, argv);
        Error error;

        if (word && (!settings.wants_graph || settings.graph_mode || access(word, F_OK) == 0))
                return usage_error("report", "unexpected argument '%s'; a saved profile goes after -i", word);
        settings.graph_mode = word ?: settings.graph_mode;
        if (settings_choose_format(&settings, &error) < 0)
                return usage_error("report", "%s", error.message);
        if (!settings.export.format)
                settings_complete(&settings);

        source_mention_recording(&source);
        if (source_load(&source, endpoint, &profile, &error) < 0)
                return command_fail(&error);
        if (settings.export.format)
                return export_profile(&settings, profile);
        follow_lifetime(&settings, profile);
        warn_of_history(&settings.layout, profile);
        return print_report(&settings, profile);
}
