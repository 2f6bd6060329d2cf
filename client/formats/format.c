#include "client/formats/format.h"

#include <strings.h>

const Format formats[] = {
        { "json", "Totals, processes, functions and stacks (the default)", ".json", format_write_json },
        { "events", "A JSON array with every sample, oldest first", ".events .events.json", format_write_events,
          .detail = DETAIL_TIME | DETAIL_CPU, .has_all_events = true },
        { "folded", "A line for each stack, for flame graph tools", ".folded .collapsed", format_write_folded },
        { "html", "A flame graph: one page that works offline", ".html .htm", format_write_html },
        { "pprof", "For go tool pprof, Pyroscope and Parca", ".pprof .pprof.gz .pb.gz .pb .prof", format_write_pprof,
          .optional_detail = DETAIL_LINES | DETAIL_ADDRESSES, .is_binary = true },
        { "speedscope", "For the viewer speedscope", ".speedscope.json .speedscope", format_write_speedscope },
        { "cpuprof", "A saved profile, which every command reads with -i", ".cpuprof", format_write_saved,
          .optional_detail = DETAIL_ALL, .step_ns = 1, .is_binary = true, .has_all_events = true },
        {},
};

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

static int take_format(void *userdata, int id, const char *argument, Error *error) {
        FormatChoice *choice = userdata;

        if (choice->format && choice->format != &formats[id])
                return error_set(error, EINVAL, "usage", "give one format only; --%s came first", choice->format->name);
        choice->format = &formats[id];
        return 0;
}

OptionGroup format_options(FormatChoice *choice, const char *json_help) {
        for (const Format *format = formats; format->name; format++) {
                const char *help = json_help && format->write == format_write_json ? json_help : format->help;

                array_push(&choice->options,
                           (Option){ .name = format->name, .help = help, .id = (int) (format - formats) });
        }
        array_push(&choice->options, (Option){});
        return (OptionGroup){ "Formats", choice->options.items, take_format, choice };
}

void format_choice_deinit(FormatChoice *choice) {
        array_deinit(&choice->options);
}
