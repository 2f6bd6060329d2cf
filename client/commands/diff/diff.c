#include <math.h>

#include "client/base/output.h"
#include "client/base/times.h"
#include "client/commands/diff/print.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

enum {
        OPTION_JSON,
        OPTION_HTML,
        OPTION_OUTPUT,
        OPTION_BY,
        OPTION_FAIL_ABOVE,
        OPTION_NOISE,
        OPTION_LIMIT,
};

static const Option options[] = {
        { "by", 0, "UNIT", "seconds (for two recordings of a command), cores (for all else) or share", OPTION_BY,
          "seconds cores share" },
        { "fail-above", 0, "PERCENT", "Exit 3 if the total or a function has grown significantly, and by more",
          OPTION_FAIL_ABOVE },
        { "noise", 0, "PERCENT", "Smaller changes are never significant (5%, or --fail-above if less)", OPTION_NOISE },
        { "json", 0, NULL, "Print JSON", OPTION_JSON },
        { "html", 0, NULL, "Write a flame graph: red has grown, blue has shrunk", OPTION_HTML },
        { "output", 'o', "FILE", "Replace FILE; .json and .html pick the format", OPTION_OUTPUT },
        { "limit", 'n', "N", "At most N functions in each list", OPTION_LIMIT },
        {},
};

static const Usage usage = {
        .synopsis = "diff [OPTION]... BEFORE AFTER",
        .description =
                "Shows which functions have become dearer or cheaper, and sets apart what may be sampling noise.\n"
                "Each side is a saved profile, or a range of time such as 03:00..03:10 or -10m..now.\n"
                "The selection applies to both.\n",
        .examples = "cpuprof diff 02:50..03:00 03:00..03:10\n"
                    "cpuprof diff --unit nginx -o deploy.html 'yesterday 14:00..15:00' 14:00..15:00\n"
                    "cpuprof diff --fail-above 10% main.cpuprof branch.cpuprof\n",
        .max_arguments = SIDES,
};

typedef void (*Print)(const DiffReport *report, FILE *file);

typedef struct Settings {
        Source source;
        const char *output;
        Print print;
        int basis; /* a DiffBasis; this and the fractions are negative until given */
        double fail_above, noise;
        uint64_t limit;

        Operand operands[SIDES]; /* their queries share the terms of `source` */
        char *ranges[SIDES];     /* what their `since` and `until` point into */
} Settings;

static void settings_deinit(Settings *settings) {
        source_deinit(&settings->source);
        for (Side side = 0; side < SIDES; side++) {
                profile_free(settings->operands[side].profile);
                warnings_deinit(&settings->operands[side].warnings);
                free(settings->ranges[side]);
        }
}

static int take_percent(const char *argument, double *ret_fraction, Error *error) {
        size_t n = strspn(argument, "0123456789.");
        char *end;

        *ret_fraction = strtod(argument, &end) / 100;
        if (n == 0 || end != argument + n || (*end && strcmp(end, "%") != 0) || !isfinite(*ret_fraction))
                return error_set(error, EINVAL, "usage", "'%s' is not a percentage such as 10%%", argument);
        return 0;
}

static int take_basis(const char *argument, int *ret_basis, Error *error) {
        static const char *const names[] = {
                [DIFF_BY_SECONDS] = "seconds", [DIFF_BY_CORES] = "cores", [DIFF_BY_SHARE] = "share"
        };

        for (*ret_basis = 0; *ret_basis < (int) ELEMENTSOF(names); ++*ret_basis)
                if (strcmp(argument, names[*ret_basis]) == 0)
                        return 0;
        return error_set(error, EINVAL, "usage", "'%s' is none of seconds, cores and share", argument);
}

static int take_format(Settings *settings, Print print, Error *error) {
        if (settings->print && settings->print != print)
                return error_set(error, EINVAL, "usage", "give either --json or --html");
        settings->print = print;
        return 0;
}

static int take_option(void *userdata, int id, const char *argument, Error *error) {
        Settings *settings = userdata;

        switch (id) {
        case OPTION_JSON:
                return take_format(settings, diff_print_json, error);
        case OPTION_HTML:
                return take_format(settings, diff_print_html, error);
        case OPTION_BY:
                return take_basis(argument, &settings->basis, error);
        case OPTION_FAIL_ABOVE:
                return take_percent(argument, &settings->fail_above, error);
        case OPTION_NOISE:
                return take_percent(argument, &settings->noise, error);
        case OPTION_LIMIT:
                return option_number(argument, 1, UINT32_MAX, &settings->limit, error);
        default:
                settings->output = argument;
                return 0;
        }
}

static Print print_for_path(const char *path) {
        const Format *format = format_for_path(path ?: "");

        if (format && format->write == format_write_html)
                return diff_print_html;
        return format && format->write == format_write_json ? diff_print_json : diff_print_text;
}

/* "../old.cpuprof" is a file even if it is missing. */
static bool is_range(const char *text) {
        return strstr(text, "..") && !strstr(text, "../") && access(text, F_OK) < 0;
}

static int load_range(Settings *settings, Side side, const Endpoint *endpoint, Error *error) {
        Operand *operand = &settings->operands[side];
        Source *source = &operand->source;
        TimeRange range;

        if (source->since || source->until || source->query.last_ns)
                return error_set(error, EINVAL, "usage",
                                 "'%s' is a range already: leave out --since, --until and --last", operand->text);
        /* Other faults are left to the source, which knows what it holds. */
        if (time_range_parse(operand->text, clock_now_ns(CLOCK_REALTIME), &range, error) < 0 &&
            strcmp(error->code, "bad-time") == 0)
                return -EINVAL;

        char *since = settings->ranges[side] = string_copy(operand->text), *dots = strstr(since, "..");
        *dots = 0;
        source->since = *since ? since : NULL;
        source->until = dots[2] ? dots + 2 : NULL;
        return source_load(source, endpoint, &operand->profile, error);
}

static int load_operand(Settings *settings, Side side, const Endpoint *endpoint, ArchiveInfo *info, Error *error) {
        Operand *operand = &settings->operands[side];
        int r;

        operand->source = settings->source;
        if (is_range(operand->text))
                r = load_range(settings, side, endpoint, error);
        else {
                operand->source.input = operand->text;
                r = source_read(&operand->source, &operand->profile, info, error);
        }
        if (r < 0)
                return r;

        operand->warnings = warnings_collect(operand->profile, &operand->source.query);
        ARRAY_FOREACH(notice, &operand->warnings) {
                _cleanup_free_ char *message = notice->message;

                notice->message = string_format("%s: %s", operand->text, message);
        }
        if (operand->profile->samples.n > 0 || profile_totals(operand->profile, 0).span.covered_ns > 0)
                return 0;
        warnings_print(&operand->warnings, SEVERITY_MISSING);
        return error_set(error, ENODATA, "no-match", "nothing was sampled in %s, so there is nothing to compare",
                         operand->text);
}

static int compare(const Settings *settings, DiffBasis basis) {
        const Operand *operands = settings->operands;
        double noise = settings->noise >= 0        ? settings->noise
                       : settings->fail_above >= 0 ? MIN(settings->fail_above, DIFF_DEFAULT_NOISE)
                                                   : DIFF_DEFAULT_NOISE;
        _cleanup_(output_deinit) Output output = {};
        _cleanup_(diff_freep) Diff *diff = NULL;
        int status = EXIT_SUCCESS;
        Error error;

        if (diff_new(operands[BEFORE].profile, operands[AFTER].profile, basis, noise, &diff, &error) < 0 ||
            output_open(&output, settings->output, &error) < 0)
                return command_fail(&error);

        DiffReport report = { diff, operands, settings->limit, settings->fail_above };
        (settings->print ?: print_for_path(settings->output))(&report, output.file);
        if (output_commit(&output, &error) < 0)
                return command_fail(&error);

        for (Side side = 0; side < SIDES; side++) {
                warnings_print(&operands[side].warnings, SEVERITY_NAMES);
                status = status ?: warnings_status(&operands[side].warnings, settings->source.strict);
        }
        return status ?: diff_report_regressions(&report) ? EXIT_REGRESSION : EXIT_SUCCESS;
}

int command_diff(Endpoint *endpoint, int argc, char **argv) {
        _cleanup_(settings_deinit) Settings settings = { .basis = -1, .fail_above = -1, .noise = -1 };
        const OptionGroup groups[] = {
                { "Comparison", options, take_option, &settings },
                source_options(&settings.source),
                {},
        };
        ArchiveInfo infos[SIDES] = {};
        Error error;
        int status, first = options_parse(&usage, groups, endpoint, argc, argv, &status);

        if (first < 0)
                return status;
        if (argc - first != SIDES)
                return usage_error("diff", "give two files, or two ranges such as 03:00..03:10");
        if (settings.source.input && !is_range(argv[first]) && !is_range(argv[first + 1]))
                return usage_error("diff", "-i names the file that ranges are taken from, and there is no range");

        for (Side side = 0; side < SIDES; side++) {
                settings.operands[side].text = argv[first + side];
                if (load_operand(&settings, side, endpoint, &infos[side], &error) < 0)
                        return command_fail(&error);
        }

        /* A command that takes twice as long still uses one core. */
        if (settings.basis < 0)
                settings.basis = *infos[BEFORE].command && *infos[AFTER].command ? DIFF_BY_SECONDS : DIFF_BY_CORES;
        return compare(&settings, settings.basis);
}
