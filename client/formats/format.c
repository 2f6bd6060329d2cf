#include "client/formats/format.h"

#include <strings.h>

/* A week in hours. With many more, history would answer without callers. */
#define HISTORY_STEPS_MAX 180

const Format formats[] = {
        { "json", "Totals, processes, functions and stacks (the default)", ".json", format_write_json },
        { "events", "A JSON array with every sample, oldest first", ".events .events.json", format_write_events,
          .detail = DETAIL_TIME | DETAIL_CPU, .has_all_events = true },
        { "folded", "A line for each stack, for flame graph tools", ".folded .collapsed", format_write_folded },
        { "html", "A timeline and a flame graph: one page that works offline", ".html .htm", format_write_html,
          .optional_detail = DETAIL_TIME, .step_ns = 1, .max_steps = HISTORY_STEPS_MAX },
        { "firefox", "For the Firefox Profiler", ".firefox.json", format_write_firefox, .optional_detail = DETAIL_TIME,
          .step_ns = 1, .max_steps = HISTORY_STEPS_MAX },
        { "svg", "A flame graph: one picture", ".svg", format_write_svg },
        { "csv", "The main table of the JSON, for a spreadsheet", ".csv", format_write_csv },
        { "pprof", "For go tool pprof, go build -pgo, Pyroscope and Parca", ".pprof .pprof.gz .pb.gz .pb .prof .pgo",
          format_write_pprof, .optional_detail = DETAIL_LINES | DETAIL_ADDRESSES, .is_binary = true },
        { "speedscope", "For the viewer speedscope", ".speedscope.json .speedscope", format_write_speedscope },
        { "metrics", "Prometheus's text format: CPU by unit, throttling, kills, losses", ".prom",
          format_write_metrics },
        { "cpuprof", "A saved profile, which every command reads with -i", ".cpuprof", format_write_saved,
          .optional_detail = DETAIL_ALL, .step_ns = 1, .is_binary = true, .has_all_events = true },
        {},
};
_Static_assert(ELEMENTSOF(formats) <= FORMATS_MAX, "a FormatChoice has an option for each");

const Format *format_for_path(const char *path) {
        size_t n_path = strlen(path), n_best = 0;
        const Format *best = NULL;

        for (const Format *format = formats; format->name; format++)
                for (const char *extension = format->extensions; *extension;) {
                        size_t n = strcspn(extension, " ");

                        if (n > n_best && n <= n_path && strncasecmp(path + n_path - n, extension, n) == 0) {
                                best = format;
                                n_best = n;
                        }
                        extension += n + (extension[n] == ' ');
                }
        return best;
}

Severity format_least_severity(const Format *format) {
        return !format ? SEVERITY_NAMES : format->write == format_write_json ? SEVERITY_MISSING : SEVERITY_NOTE;
}

static int take_format(void *field, const Option *option, const char *argument, Error *error) {
        FormatChoice *choice = field;

        if (choice->format && choice->format != &formats[option->value])
                return error_usage(error, "give one format only; --%s came first", choice->format->name);
        choice->format = &formats[option->value];
        return 0;
}

static bool choice_offers(const FormatChoice *choice, const Format *format) {
        return !choice->is_of_bytes || (format->write != format_write_metrics && format->write != format_write_events);
}

OptionGroup format_options(FormatChoice *choice, const char *json_help) {
        Option *option = choice->options;

        for (unsigned i = 0; formats[i].name; i++) {
                const char *help = json_help && formats[i].write == format_write_json ? json_help : formats[i].help;

                if (choice_offers(choice, &formats[i]))
                        *option++ = (Option){ formats[i].name, .help = help, take_format, .value = i };
        }
        *option = (Option){ "qualified", 0, NULL, "Tell functions of one name apart in folded stacks and pprof",
                            OPTION_FLAG(FormatChoice, qualified) };
        return (OptionGroup){ "Formats", choice->options, choice };
}

int format_choose(FormatChoice *choice, const char *path, const Format *fallback, Source *source, Error *error) {
        const Format *format = choice->format ?: format_for_path(path ?: "");

        if (!format)
                output_mention_extension(path, fallback ? "JSON" : "text", fallback ? "" : TEXT_EXTENSIONS);
        choice->format = format = format ?: fallback;
        if (!format)
                return 0;
        if (!choice_offers(choice, format))
                return error_usage(error, "the format %s is not for bytes; use --json or --pprof", format->name);
        if (format->is_binary && !path && isatty(STDOUT_FILENO))
                return error_usage(error, "--%s is not text; name a file with -o", format->name);
        source->query.detail |= format->detail;
        source->query.step_ns = format->step_ns;
        source->max_steps = format->max_steps;
        source->optional_detail = format->optional_detail;
        return 0;
}
