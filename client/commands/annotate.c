#include <inttypes.h>

#include "client/analysis/annotate/annotation.h"
#include "client/analysis/warnings.h"
#include "client/base/output.h"
#include "proto/base/log.h"

typedef struct Settings {
        const Source *source;
        const char *symbol;
        bool hottest_first, no_source, as_json;
} Settings;

static const Option options[] = {
        { "symbol", 's', "SYMBOL", "The function; by default the hottest", OPTION_TEXT(Settings, symbol) },
        { "hottest", 'l', NULL, "List the hottest source lines first", OPTION_FLAG(Settings, hottest_first) },
        { "no-source", 0, NULL, "Only the instructions", OPTION_FLAG(Settings, no_source) },
        { "json", 'j', NULL, "Print JSON", OPTION_FLAG(Settings, as_json) },
        /* As perf spells them. */
        { "print-line", 0, NULL, NULL, OPTION_FLAG(Settings, hottest_first) },
        { "source", 0, NULL, NULL },
        { "stdio", 0, NULL, NULL },
        { "stdio2", 0, NULL, NULL },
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

static void write_cost(const Annotation *annotation, Cost cost, JsonWriter *json) {
        json_uint(json_key(json, "samples"), cost.samples);
        json_double(json_key(json, "percent"), annotation_percent(annotation, cost));
}

static void write_line(Annotation *annotation, const Instruction *instruction, JsonWriter *json) {
        json_string(json_key(json, "file"),
                    instruction->line ? annotation_string(annotation, instruction->file) : NULL);
        json_uint_or_null(json_key(json, "line"), instruction->line, instruction->line);
}

static void write_json(Annotation *annotation, const Warnings *warnings) {
        _cleanup_(array_cleanup) AnnotationRows hottest = annotation_hottest(annotation);
        JsonWriter json = { stdout };

        JSON_OBJECT(&json) {
                json_string(json_key(&json, "symbol"), annotation->symbol);
                json_string(json_key(&json, "qualified"), annotation->qualified);
                json_string(json_key(&json, "module"), annotation->module);
                json_string(json_key(&json, "event"), annotation->event);
                json_uint(json_key(&json, "samples"), annotation->cost.samples);
                json_string(json_key(&json, "unreadable"), annotation->unreadable);
                JSON_ARRAY(json_key(&json, "instructions"))
                        ARRAY_FOREACH(instruction, &annotation->instructions)
                                JSON_OBJECT(&json) {
                                        json_uint(json_key(&json, "address"), instruction->address);
                                        json_string(json_key(&json, "text"),
                                                    annotation_string(annotation, instruction->text));
                                        write_line(annotation, instruction, &json);
                                        write_cost(annotation, instruction->cost, &json);
                                        if (instruction->called_samples) {
                                                json_uint(json_key(&json, "called_samples"),
                                                          instruction->called_samples);
                                                json_string(json_key(&json, "callee"),
                                                            annotation_string(annotation, instruction->callee));
                                        }
                                }
                JSON_ARRAY(json_key(&json, "lines"))
                        ARRAY_FOREACH(row, &hottest)
                                if (row->is_source)
                                        JSON_OBJECT(&json) {
                                                write_line(annotation, row->instruction, &json);
                                                json_string(json_key(&json, "source"),
                                                            annotation_source(annotation, row->instruction));
                                                write_cost(annotation, row->cost, &json);
                                        }
                warnings_write_json(warnings, json_key(&json, "warnings"));
        }
}

static void print_row(Annotation *annotation, const AnnotationRow *row, bool with_cost) {
        const Instruction *instruction = row->instruction;
        _cleanup_free_ char *code = annotation_code(annotation, instruction);

        if (with_cost && row->cost.samples)
                printf("%7.2f%% %8" PRIu64 "  ", annotation_percent(annotation, row->cost), row->cost.samples);
        else
                printf("%19s", "");
        if (row->is_source)
                print_line(stdout, "%s:%" PRIu32 "  %s", basename(annotation_string(annotation, instruction->file)),
                           instruction->line, annotation_source(annotation, instruction) ?: "");
        else
                print_line(stdout, "%s", code);
}

static void print_text(const Settings *settings, const Profile *profile, Annotation *annotation) {
        _cleanup_(array_cleanup) AnnotationRows rows = annotation_rows(annotation, !settings->no_source);
        _cleanup_(array_cleanup) AnnotationRows hottest = annotation_hottest(annotation);
        _cleanup_free_ char *source = source_describe(settings->source, profile, 1);
        char amount[AMOUNT_TEXT_MAX_BYTES];

        print_line(stdout, "# %s", source);
        print_line(stdout, "# %s in %s: %" PRIu64 " samples of %s, %s, %.2f%% of all", annotation->qualified,
                   annotation->module, annotation->cost.samples, annotation->event,
                   amount_format(annotation->cost.value, annotation->unit, amount), annotation->percent);
        putchar('\n');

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

static int annotate(const Settings *settings, Profile *profile) {
        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, &settings->source->query);
        _cleanup_(annotation_deinit) Annotation annotation = {};
        _cleanup_(output_deinit) Output output = {};
        Error error;

        if (annotation_build(&annotation, profile, 1, settings->symbol, NULL, &error) < 0 ||
            output_open(&output, NULL, &error) < 0)
                return command_fail(&error);

        warnings_narrow_to_functions(&warnings, profile, /* is_folded= */ false, settings->symbol ?: annotation.symbol,
                                     NULL);
        if (settings->as_json)
                write_json(&annotation, &warnings);
        else
                print_text(settings, profile, &annotation);

        int status = warnings_commit(&warnings, SEVERITY_NOTE, settings->source->strict, &output);
        if (profile_end(profile, ROW_EVENT) > 2)
                log_info("this is %s, the first of several events; --event picks another", annotation.event);
        if (annotation.remark)
                log_info("%s", annotation.remark);
        if (annotation.unreadable)
                log_warning("there is no disassembly, only offsets: %s", annotation.unreadable);
        return status;
}

int command_annotate(Endpoint *endpoint, char **argv) {
        _cleanup_(source_deinit) Source source = { .query.detail = DETAIL_ADDRESSES, .optional_detail = DETAIL_LINES };
        _cleanup_(profile_freep) Profile *profile = NULL;
        Settings settings = { &source };
        const OptionGroup groups[] = { { "Annotation", options, &settings }, source_options(&source), {} };
        char **words = options_parse(&usage, groups, endpoint, argv);
        Error error;

        if (*words && settings.symbol)
                return usage_error("annotate", "give one function");
        settings.symbol = settings.symbol ?: *words;
        source_mention_recording(&source);
        return source_load(&source, endpoint, &profile, &error) < 0 ? command_fail(&error)
                                                                    : annotate(&settings, profile);
}
