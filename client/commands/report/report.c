#include "client/base/output.h"
#include "client/commands/report/print.h"
#include "proto/base/clock.h"

#define TERMINAL_MAX_ROWS 40
#define INTERVAL_MAX_ROWS 5

enum {
        OPTION_JSON,
        OPTION_SORT,
        OPTION_LIMIT,
        OPTION_PERCENT_LIMIT,
        OPTION_CHILDREN,
        OPTION_NO_CHILDREN,
        OPTION_GRAPH,
        OPTION_CALLERS,
        OPTION_CALLEES,
        OPTION_EVERY,
        OPTION_OUTPUT,
        OPTION_IGNORED,
};

static const Option options[] = {
        { "json", 0, NULL, "Print flat rows as JSON", OPTION_JSON },
        { "sort", 's', "KEYS", "What tells rows apart (comm,dso,sym)", OPTION_SORT, SORT_KEY_NAMES },
        { "limit", 0, "N", "At most N rows; 0 is all (40 on a terminal)", OPTION_LIMIT },
        { "percent-limit", 0, "N", "Leave out what has less than N% of the samples", OPTION_PERCENT_LIMIT },
        { "children", 0, NULL, "Order by a function's cost with all that it calls", OPTION_CHILDREN },
        { "no-children", 0, NULL, "Show only a function's own cost", OPTION_NO_CHILDREN },
        { "call-graph", 'g', "[MODE]", "Show callers below each row; with --children, callees", OPTION_GRAPH },
        { "callers", 0, "SYM", "Show who calls this function", OPTION_CALLERS },
        { "callees", 0, "SYM", "Show what this function calls", OPTION_CALLEES },
        { "every", 0, "DURATION", "A time series, in steps of 1s, 1m, ...", OPTION_EVERY },
        { "output", 'o', "FILE", "Write to FILE", OPTION_OUTPUT },
        /* What these ask of perf is always so here. */
        { "stdio", 0, NULL, NULL, OPTION_IGNORED },
        { "header", 0, NULL, NULL, OPTION_IGNORED },
        { "inline", 0, NULL, NULL, OPTION_IGNORED },
        { "force", 'f', NULL, NULL, OPTION_IGNORED },
        { "show-nr-samples", 'n', NULL, NULL, OPTION_IGNORED },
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

typedef struct Settings {
        Source source;
        Layout layout;
        bool json, has_limit, wants_graph;
        const char *graph_mode, *output;
} Settings;

static int take_percent(const char *argument, double *ret, Error *error) {
        char *end;

        *ret = strtod(argument, &end);
        if (end == argument || end[*end == '%'] || !(*ret >= 0 && *ret <= 100))
                return error_set(error, EINVAL, "usage", "'%s' is not a percentage from 0 to 100", argument);
        return 0;
}

static int take_option(void *userdata, int id, const char *argument, Error *error) {
        Settings *settings = userdata;
        Layout *layout = &settings->layout;
        uint64_t number;

        switch (id) {
        case OPTION_JSON:
                settings->json = true;
                return 0;
        case OPTION_SORT:
                return sort_keys_parse(&layout->keys, argument, error);
        case OPTION_LIMIT:
                if (option_number(argument, 0, UINT32_MAX, &number, error) < 0)
                        return -EINVAL;
                layout->max_rows = number;
                settings->has_limit = true;
                return 0;
        case OPTION_PERCENT_LIMIT:
                return take_percent(argument, &layout->min_percent, error);
        case OPTION_CHILDREN:
        case OPTION_NO_CHILDREN:
                layout->children = id == OPTION_CHILDREN ? CHILDREN_FIRST : CHILDREN_HIDDEN;
                return 0;
        case OPTION_GRAPH:
                settings->wants_graph = true;
                settings->graph_mode = argument;
                return 0;
        case OPTION_CALLERS:
        case OPTION_CALLEES:
                *(id == OPTION_CALLERS ? &layout->callers : &layout->callees) = argument;
                return 0;
        case OPTION_EVERY:
                return option_duration(argument, NS_PER_SEC, &layout->every_ns, error);
        case OPTION_OUTPUT:
                settings->output = argument;
                return 0;
        default:
                return 0;
        }
}

static void settings_deinit(Settings *settings) {
        source_deinit(&settings->source);
}

static void settings_complete(Settings *settings) {
        Layout *layout = &settings->layout;
        bool has_relation = layout->callers || layout->callees;
        Error unused;

        layout->totals_only = layout->every_ns && layout->keys.n == 0 && !has_relation;
        if (layout->keys.n == 0) {
                const char *keys = layout->totals_only ? "process" : has_relation ? "dso,sym" : "comm,dso,sym";

                sort_keys_parse(&layout->keys, keys, &unused);
        }
        if (settings->source.query.detail & DETAIL_LINES && !layout->totals_only)
                sort_keys_parse(&layout->keys, "srcline", &unused);
        if (!sort_keys_have_frames(&layout->keys))
                layout->children = CHILDREN_HIDDEN;
        layout->graph = settings->wants_graph && !settings->json && !strstr(settings->graph_mode ?: "", "none");
        layout->needs_self = settings->json || layout->every_ns || layout->graph;

        if (!settings->has_limit && !settings->json && layout->every_ns)
                layout->max_rows = INTERVAL_MAX_ROWS;
        else if (!settings->has_limit && !settings->json && !settings->output && isatty(STDOUT_FILENO))
                layout->max_rows = TERMINAL_MAX_ROWS;

        settings->source.query.detail |= sort_keys_detail(&layout->keys);
        settings->source.query.step_ns = layout->every_ns;
        settings->source.query.innermost_suffices =
                layout->children == CHILDREN_HIDDEN && !layout->graph && !has_relation;
}

/* JSON holds the warnings itself, and names matter only where they are shown. */
static Severity least_severity(const Settings *settings) {
        if (settings->json)
                return SEVERITY_MISSING;
        return settings->layout.graph || sort_keys_have_frames(&settings->layout.keys) ? SEVERITY_NAMES : SEVERITY_NOTE;
}

static int print_report(const Settings *settings, Profile *profile) {
        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, &settings->source.query);
        int status = warnings_status(&warnings, settings->source.strict);
        _cleanup_(report_deinit) Report report = {};
        _cleanup_(output_deinit) Output output = {};
        Error error;

        if (report_build(&report, &settings->layout, profile, &error) < 0 ||
            output_open(&output, settings->output, &error) < 0)
                return command_fail(&error);
        if (settings->json)
                report_print_json(&report, &warnings, output.file);
        else
                report_print_text(&report, &settings->source, output.file);
        if (output_commit(&output, &error) < 0)
                return command_fail(&error);

        if (status != EXIT_SUCCESS || !output.reader_gone)
                warnings_print(&warnings, least_severity(settings));
        return status;
}

int command_report(Endpoint *endpoint, int argc, char **argv) {
        _cleanup_(settings_deinit) Settings settings = { .layout = { .min_percent = -1 } };
        const OptionGroup groups[] = { { "Report", options, take_option, &settings },
                                       source_options(&settings.source),
                                       {} };
        _cleanup_(profile_freep) Profile *profile = NULL;
        int status, first;
        Error error;

        first = options_parse(&usage, groups, endpoint, argc, argv, &status);
        if (first < 0)
                return status;
        if (first < argc && (!settings.wants_graph || settings.graph_mode || access(argv[first], F_OK) == 0))
                return usage_error("report", "unexpected argument '%s'; a saved profile goes after -i", argv[first]);
        if (first < argc)
                settings.graph_mode = argv[first];
        settings_complete(&settings);

        source_mention_recording(&settings.source);
        if (source_load(&settings.source, endpoint, &profile, &error) < 0)
                return command_fail(&error);
        return print_report(&settings, profile);
}
