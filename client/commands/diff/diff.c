#include <math.h>

#include "client/analysis/fold.h"
#include "client/base/output.h"
#include "client/base/times.h"
#include "client/commands/diff/print.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/model/profile-select.h"

#define OTHER_HOSTS "others"

typedef void (*Print)(const DiffReport *report, FILE *file);

typedef struct Settings {
        Source source;
        const char *output;
        Print print;
        DiffBasis basis;
        bool has_basis, unfold;
        double fail_above, noise; /* fractions; negative until given */
        uint64_t limit;

        Operand operands[SIDES]; /* their queries share the terms of `source` */
        char *ranges[SIDES];     /* what their `since` and `until` point into */
} Settings;

static int take_percent(void *field, const Option *option, const char *argument, Error *error) {
        double *fraction = field;
        size_t n = strspn(argument, "0123456789.");
        char *end;

        *fraction = strtod(argument, &end) / 100;
        if (n == 0 || end != argument + n || (*end && strcmp(end, "%") != 0) || !isfinite(*fraction))
                return error_usage(error, "'%s' is not a percentage such as 10%%", argument);
        return 0;
}

static int take_basis(void *field, const Option *option, const char *argument, Error *error) {
        Settings *settings = field;

        if (option_choice(&settings->basis, option, argument, error) < 0 || !strstr(option->choices, argument))
                return error_usage(error, "'%s' is none of seconds, cores and share", argument);
        settings->has_basis = true;
        return 0;
}

static int take_format(void *field, const Option *option, const char *argument, Error *error) {
        Print print = option->value ? diff_print_html : diff_print_json,
              earlier = EXCHANGE(((Settings *) field)->print, print);

        return earlier && earlier != print ? error_usage(error, "give either --json or --html") : 0;
}

static const Option options[] = {
        { "by", 0, "UNIT", "seconds (for two recordings of a command), cores (for all else) or share", take_basis,
          .choices = "seconds cores share" },
        { "fail-above", 0, "PERCENT", "Exit 3 if the total or a function has grown significantly, and by more",
          OPTION_FIELD(take_percent, double, Settings, fail_above) },
        { "noise", 0, "PERCENT", "Smaller changes are never significant (5%, or --fail-above if less)",
          OPTION_FIELD(take_percent, double, Settings, noise) },
        { "json", 0, NULL, "Print JSON", take_format },
        { "html", 0, NULL, "Write a flame graph: red has grown, blue has shrunk", take_format, .value = true },
        { "unfold", 0, NULL, FOLD_OPTION_HELP, OPTION_FLAG(Settings, unfold) },
        { "output", 'o', "FILE", "Replace FILE; .json and .html pick the format", OPTION_TEXT(Settings, output) },
        { "limit", 'n', "N", "At most N functions in each list", OPTION_NUMBER(Settings, limit, 1, UINT32_MAX) },
        {},
};

static const Usage usage = {
        .synopsis = "diff [OPTION]... [BEFORE] AFTER",
        .description =
                "Shows which functions have become dearer or cheaper, and sets apart what may be sampling noise.\n"
                "Each side is a saved profile, or a range of time such as 03:00..03:10 or -10m..now.\n"
                "With several --host or -i, a side may name hosts: a glob, or 'others', which BEFORE is by default.\n"
                "The selection applies to both.\n",
        .examples = "cpuprof diff 02:50..03:00 03:00..03:10\n"
                    "cpuprof diff --unit nginx -o deploy.html 'yesterday 14:00..15:00' 14:00..15:00\n"
                    "cpuprof diff --host web1 --host web2 --host web3 web3\n"
                    "cpuprof diff --fail-above 10% main.cpuprof branch.cpuprof\n",
        .max_arguments = SIDES,
};

static void settings_deinit(Settings *settings) {
        source_deinit(&settings->source);
        for (Side side = 0; side < SIDES; side++) {
                profile_free(settings->operands[side].profile);
                warnings_deinit(&settings->operands[side].warnings);
                free(settings->ranges[side]);
        }
}

static Print print_for_path(const char *path) {
        const Format *format = format_for_path(path ?: "");

        if (format && format->write == format_write_html)
                return diff_print_html;
        if (format && format->write == format_write_json)
                return diff_print_json;
        output_mention_extension(path, "text", TEXT_EXTENSIONS ".diff ");
        return diff_print_text;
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
                return error_usage(error, "'%s' is a range already: leave out --since, --until and --last",
                                   operand->text);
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

/* Where the sources were named, a word that is neither a range nor a file names hosts. */
static bool is_hosts(const Settings *settings, const Endpoint *endpoint, const char *text) {
        return (source_is_stored(&settings->source) || endpoint->host) && !is_range(text) && !strchr(text, '/') &&
               strcmp(text, "-") != 0 && access(text, F_OK) < 0;
}

static int load_hosts(Settings *settings, Side side, const Endpoint *endpoint, Error *error) {
        Operand *operand = &settings->operands[side];
        HostFilter *filter = &operand->source.hosts;

        filter->side_is_excluded = strcmp(operand->text, OTHER_HOSTS) == 0;
        filter->side = settings->operands[filter->side_is_excluded ? !side : side].text;

        int r = source_load(&operand->source, endpoint, &operand->profile, error);
        if (r < 0)
                return r;
        if (operand->profile->spans.n == 0) {
                _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(operand->profile, NULL);

                warnings_print(&warnings, SEVERITY_MISSING);
                return error_set(error, ENOENT, "no-match", "'%s' is no file, and names no host that has samples",
                                 operand->text);
        }

        /* As one host's spans their times add up, so that rates are those of the mean host. */
        ARRAY_FOREACH(span, &operand->profile->spans)
                span->host = 0;
        return 0;
}

static int load_operand(Settings *settings, Side side, const Endpoint *endpoint, ArchiveInfo *info, Error *error) {
        Operand *operand = &settings->operands[side];
        int r;

        operand->source = settings->source;
        operand->source.fleet.grain = GRAIN_PROGRAM;
        if (is_range(operand->text))
                r = load_range(settings, side, endpoint, error);
        else if (is_hosts(settings, endpoint, operand->text))
                r = load_hosts(settings, side, endpoint, error);
        else {
                operand->source.inputs = (Words){};
                operand->source.fleet = (Fleet){};
                operand->source.input = operand->text;
                r = host_filter_is_set(&operand->source.hosts)
                            ? source_load(&operand->source, &(Endpoint){}, &operand->profile, error)
                            : source_read(&operand->source, &operand->profile, info, error);
        }
        if (r < 0)
                return r;

        operand->warnings = warnings_collect(operand->profile, &operand->source.query);
        ARRAY_FOREACH(notice, &operand->warnings)
                free(EXCHANGE(notice->message, string_format("%s: %s", operand->text, notice->message)));
        if (operand->profile->samples.n > 0 || profile_totals(operand->profile, 0).span.covered_ns > 0)
                return 0;
        warnings_print(&operand->warnings, SEVERITY_MISSING);
        return error_set(error, ENODATA, "no-match", "nothing was sampled in %s, so there is nothing to compare",
                         operand->text);
}

static Profile *copy_for_text(const Settings *settings, Side side) {
        Profile *copy = profile_select(settings->operands[side].profile, &(Query){});

        if (!settings->unfold && fold_suits(&settings->source.query))
                profile_fold(copy, NULL);
        return copy;
}

static int compare(const Settings *settings) {
        const Operand *operands = settings->operands;
        double noise = settings->noise >= 0        ? settings->noise
                       : settings->fail_above >= 0 ? MIN(settings->fail_above, DIFF_DEFAULT_NOISE)
                                                   : DIFF_DEFAULT_NOISE;
        _cleanup_(output_deinit) Output output = {};
        _cleanup_(profile_freep) Profile *before = copy_for_text(settings, BEFORE),
                                         *after = copy_for_text(settings, AFTER);
        _cleanup_(diff_freep) Diff *diff = NULL, *shown = NULL;
        int status = EXIT_SUCCESS;
        Error error;

        if (diff_new(operands[BEFORE].profile, operands[AFTER].profile, settings->basis, noise, &diff, &error) < 0 ||
            diff_new(before, after, settings->basis, noise, &shown, &error) < 0 ||
            output_open(&output, settings->output, &error) < 0)
                return command_fail(&error);

        const Profile *const profiles[SIDES] = { before, after };
        _cleanup_(culprit_deinit) Culprit culprit = culprit_find(shown, profiles, settings->fail_above);
        if (!culprit.function && settings->fail_above >= 0)
                culprit = culprit_find(shown, profiles, -1);

        DiffReport report = {
                diff, shown, &culprit, operands, settings->limit, settings->fail_above, settings->unfold
        };
        (settings->print ?: print_for_path(settings->output))(&report, output.file);
        if (output_commit(&output, &error) < 0)
                return command_fail(&error);

        for (Side side = 0; side < SIDES; side++) {
                warnings_print(&operands[side].warnings, SEVERITY_NAMES);
                status = status ?: warnings_status(&operands[side].warnings, settings->source.strict);
        }
        return status ?: diff_report_regressions(&report) ? EXIT_REGRESSION : EXIT_SUCCESS;
}

int command_diff(Endpoint *endpoint, char **argv) {
        _cleanup_(settings_deinit) Settings settings = { .fail_above = -1, .noise = -1 };
        const OptionGroup groups[] = { { "Comparison", options, &settings }, source_options(&settings.source), {} };
        ArchiveInfo infos[SIDES] = {};
        Error error;
        char **words = options_parse(&usage, groups, endpoint, argv);
        char *against_others[] = { OTHER_HOSTS, words[0] };

        if (words[0] && !words[1] && is_hosts(&settings, endpoint, words[0]))
                words = against_others;
        if (words[0] && words[1] && strcmp(words[0], OTHER_HOSTS) == 0 && strcmp(words[1], OTHER_HOSTS) == 0)
                return usage_error("diff", "only one side can be '" OTHER_HOSTS "'");
        if (!words[BEFORE] || !words[AFTER])
                return usage_error("diff", "give two files, two ranges such as 03:00..03:10, or one of several hosts");

        bool uses_sources = false;
        for (Side side = 0; side < SIDES; side++) {
                settings.operands[side].text = words[side];
                uses_sources |= is_range(words[side]) || is_hosts(&settings, endpoint, words[side]);
        }
        if ((source_is_stored(&settings.source) || endpoint->host) && !uses_sources)
                return usage_error(
                        "diff",
                        "-i, --host and --fleet name where ranges or hosts are taken from, and there is no range or host");

        for (Side side = 0; side < SIDES; side++)
                if (load_operand(&settings, side, endpoint, &infos[side], &error) < 0)
                        return command_fail(&error);

        /* A command that takes twice as long still uses one core. */
        if (!settings.has_basis)
                settings.basis = *infos[BEFORE].command && *infos[AFTER].command ? DIFF_BY_SECONDS : DIFF_BY_CORES;
        return compare(&settings);
}
