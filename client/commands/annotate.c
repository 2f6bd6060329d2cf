#include <inttypes.h>

#include "client/analysis/annotate/annotation.h"
#include "client/analysis/warnings.h"
#include "client/base/output.h"
#include "proto/base/log.h"
#include "proto/base/text.h"

enum {
        OPTION_SYMBOL,
        OPTION_HOTTEST,
        OPTION_NO_SOURCE,
        OPTION_JSON,
        OPTION_IGNORED,
};

static const Option options[] = {
        { "symbol", 's', "SYMBOL", "The function; by default the hottest", OPTION_SYMBOL },
        { "hottest", 'l', NULL, "List the hottest source lines first", OPTION_HOTTEST },
        { "no-source", 0, NULL, "Only the instructions", OPTION_NO_SOURCE },
        { "json", 'j', NULL, "Print JSON", OPTION_JSON },
        /* As perf spells them. */
        { "print-line", 0, NULL, NULL, OPTION_HOTTEST },
        { "source", 0, NULL, NULL, OPTION_IGNORED },
        { "stdio", 0, NULL, NULL, OPTION_IGNORED },
        { "stdio2", 0, NULL, NULL, OPTION_IGNORED },
        {},
};

static const Usage usage = {
        .synopsis = "annotate [OPTION]... [SYMBOL]",
        .description = "Shows a function's instructions, each with its share of the function's samples, and with the\n"
                       "source where there is some. The program and the source are read with your own rights.\n",
        .examples = "cpuprof annotate -i profile.cpuprof parse_line\n"
                    "cpuprof annotate --hottest --process postgres --last 30s\n",
        .max_arguments = 1,
};

typedef struct Settings {
        Source source;
        const char *symbol;
        bool hottest_first, no_source, as_json;
} Settings;

static void settings_deinit(Settings *settings) {
        source_deinit(&settings->source);
}

static int take_option(void *userdata, int id, const char *argument, Error *error) {
        Settings *settings = userdata;

        if (id == OPTION_SYMBOL)
                settings->symbol = argument;
        settings->hottest_first |= id == OPTION_HOTTEST;
        settings->no_source |= id == OPTION_NO_SOURCE;
        settings->as_json |= id == OPTION_JSON;
        return 0;
}

static void write_cost(const Annotation *annotation, Cost cost, JsonWriter *json) {
        json_uint(json_key(json, "samples"), cost.samples);
        json_double(json_key(json, "percent"), annotation_percent(annotation, cost));
}

static void write_line(Annotation *annotation, const Instruction *instruction, JsonWriter *json) {
        json_string(json_key(json, "file"),
                    instruction->line ? annotation_string(annotation, instruction->file) : NULL);
        json_key(json, "line");
        if (instruction->line)
                json_uint(json, instruction->line);
        else
                json_null(json);
}

static void write_json(Annotation *annotation, const Warnings *warnings) {
        _cleanup_(array_cleanup) AnnotationRows hottest = annotation_hottest(annotation);
        JsonWriter json = { stdout };

        json_begin_object(&json);
        json_string(json_key(&json, "symbol"), annotation->symbol);
        json_string(json_key(&json, "module"), annotation->module);
        json_string(json_key(&json, "event"), annotation->event);
        json_uint(json_key(&json, "samples"), annotation->cost.samples);
        json_string(json_key(&json, "unreadable"), annotation->unreadable);
        json_begin_array(json_key(&json, "instructions"));
        ARRAY_FOREACH(instruction, &annotation->instructions) {
                json_begin_object(&json);
                json_uint(json_key(&json, "address"), instruction->address);
                json_string(json_key(&json, "text"), annotation_string(annotation, instruction->text));
                write_line(annotation, instruction, &json);
                write_cost(annotation, instruction->cost, &json);
                if (instruction->called_samples) {
                        json_uint(json_key(&json, "called_samples"), instruction->called_samples);
                        json_string(json_key(&json, "callee"), annotation_string(annotation, instruction->callee));
                }
                json_end_object(&json);
        }
        json_end_array(&json);
        json_begin_array(json_key(&json, "lines"));
        ARRAY_FOREACH(row, &hottest)
                if (row->is_source) {
                        json_begin_object(&json);
                        write_line(annotation, row->instruction, &json);
                        json_string(json_key(&json, "source"), annotation_source(annotation, row->instruction));
                        write_cost(annotation, row->cost, &json);
                        json_end_object(&json);
                }
        json_end_array(&json);
        warnings_write_json(warnings, json_key(&json, "warnings"));
        json_end_object(&json);
}

static void print_row(Annotation *annotation, const AnnotationRow *row, bool with_cost) {
        const Instruction *instruction = row->instruction;

        if (with_cost && row->cost.samples)
                printf("%7.2f%% %8" PRIu64 "  ", annotation_percent(annotation, row->cost), row->cost.samples);
        else
                printf("%19s", "");
        if (row->is_source) {
                text_print(basename(annotation_string(annotation, instruction->file)), stdout);
                printf(":%" PRIu32 "  ", instruction->line);
                text_print(annotation_source(annotation, instruction) ?: "", stdout);
        } else {
                _cleanup_free_ char *code = annotation_code(annotation, instruction);

                text_print(code, stdout);
        }
        putchar('\n');
}

static void print_text(const Settings *settings, const Profile *profile, Annotation *annotation) {
        _cleanup_(array_cleanup) AnnotationRows rows = annotation_rows(annotation, !settings->no_source);
        _cleanup_(array_cleanup) AnnotationRows hottest = annotation_hottest(annotation);
        _cleanup_free_ char *source = source_describe(&settings->source, profile, 1);
        char amount[AMOUNT_TEXT_MAX_BYTES];

        fputs("# ", stdout);
        text_print(source, stdout);
        fputs("\n# ", stdout);
        text_print(annotation->symbol, stdout);
        fputs(" in ", stdout);
        text_print(annotation->module, stdout);
        printf(": %" PRIu64 " samples of ", annotation->cost.samples);
        text_print(annotation->event, stdout);
        printf(", %s, %.2f%% of all\n\n", amount_format(annotation->cost.value, annotation->unit, amount),
               annotation->percent);

        if (settings->hottest_first) {
                puts("   Share  Samples  Hottest lines");
                ARRAY_FOREACH(row, &hottest)
                        print_row(annotation, row, true);
                putchar('\n');
        }
        puts("   Share  Samples  Code");
        ARRAY_FOREACH(row, &rows)
                print_row(annotation, row, !row->is_source);
}

static int annotate(const Settings *settings, const Profile *profile) {
        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, &settings->source.query);
        _cleanup_(annotation_deinit) Annotation annotation = {};
        _cleanup_(output_deinit) Output output = {};
        Error error;

        if (annotation_build(&annotation, profile, 1, settings->symbol, NULL, &error) < 0 ||
            output_open(&output, NULL, &error) < 0)
                return command_fail(&error);

        if (settings->as_json)
                write_json(&annotation, &warnings);
        else
                print_text(settings, profile, &annotation);
        if (output_commit(&output, &error) < 0)
                return command_fail(&error);
        if (profile_end(profile, ROW_EVENT) > 2)
                log_info("this is %s, the first of several events; --event picks another", annotation.event);
        if (annotation.remark)
                log_info("%s", annotation.remark);
        if (annotation.unreadable)
                log_warning("there is no disassembly, only offsets: %s", annotation.unreadable);
        warnings_print(&warnings, SEVERITY_NOTE);
        return warnings_status(&warnings, settings->source.strict);
}

int command_annotate(Endpoint *endpoint, int argc, char **argv) {
        _cleanup_(settings_deinit)
                Settings settings = { .source = { .query.detail = DETAIL_ADDRESSES, .optional_detail = DETAIL_LINES } };
        const OptionGroup groups[] = { { "Annotation", options, take_option, &settings },
                                       source_options(&settings.source),
                                       {} };
        _cleanup_(profile_freep) Profile *profile = NULL;
        Error error;
        int status, first = options_parse(&usage, groups, endpoint, argc, argv, &status);

        if (first < 0)
                return status;
        if (first < argc && settings.symbol)
                return usage_error("annotate", "give one function");
        settings.symbol = settings.symbol ?: argv[first];
        source_mention_recording(&settings.source);
        if (source_load(&settings.source, endpoint, &profile, &error) < 0)
                return command_fail(&error);
        return annotate(&settings, profile);
}
