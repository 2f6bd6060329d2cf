#include "client/formats/html.h"

#include "client/analysis/fold.h"
#include "client/dictionary/dictionary.h"
#include "client/formats/json-parts.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

static const unsigned char page[] = {
#include "client/formats/page.html.h"
        0
};
static const unsigned char style[] = {
#include "client/formats/page.css.h"
        0
};
static const unsigned char script[] = {
#include "client/formats/page.js.h"
        0
};

static const char *kind_name(const FlatFunction *function) {
        static const char *const names[] = { [MODULE_NATIVE] = "native",
                                             [MODULE_KERNEL] = "kernel",
                                             [MODULE_JIT] = "jit",
                                             [MODULE_INTERPRETED] = "interpreted" };

        if (function->heading)
                return function->heading == HEADING_PROGRAM ? "program"
                       : function->heading == HEADING_REST  ? "rest"
                                                            : "group";
        return names[function->kind < ELEMENTSOF(names) ? function->kind : 0];
}

static void write_text_if_any(JsonWriter *json, const char *key, const char *text) {
        if (text && *text)
                json_printable(json_key(json, key), text);
}

static void write_flag_if_set(JsonWriter *json, const char *key, bool value) {
        if (value)
                json_boolean(json_key(json, key), true);
}

static void write_functions(JsonWriter *json, const FlatStacks *flat) {
        _cleanup_(dictionary_freep) Dictionary *dictionary = dictionary_load_and_warn(&(Error){});

        JSON_ARRAY(json_key(json, "functions"))
                ARRAY_FOREACH(function, &flat->functions)
                        JSON_OBJECT(json) {
                                const DiffFunction *change = function->change;

                                json_printable(json_key(json, "name"), function->name);
                                json_printable(json_key(json, "module"), function->module);
                                json_string(json_key(json, "kind"), kind_name(function));
                                write_text_if_any(json, "path", function->path);
                                if (function->kind == MODULE_KERNEL)
                                        write_text_if_any(json, "description",
                                                          dictionary_describe(dictionary, function->name));
                                write_flag_if_set(json, "unnamed", function->is_unnamed);
                                write_flag_if_set(json, "self_significant", change && change->self.significant);
                                write_flag_if_set(json, "total_significant", change && change->inclusive.significant);
                        }
}

static void write_stacks(JsonWriter *json, const FlatStacks *flat) {
        JSON_ARRAY(json_key(json, "frames"))
                ARRAY_FOREACH(frame, &flat->frames)
                        JSON_ARRAY(json) {
                                json_uint(json, frame->function);
                                json_uint(json, frame->is_folded);
                                if (frame->file) {
                                        json_printable(json, frame->file);
                                        json_uint(json, frame->line);
                                }
                        }
        JSON_ARRAY(json_key(json, "stacks"))
                ARRAY_FOREACH(stack, &flat->stacks) {
                        size_t shared = stack == flat->stacks.items ? 0 : flat_stacks_shared(stack - 1, stack);

                        JSON_ARRAY(json) {
                                json_uint(json, shared);
                                for (size_t i = shared; i < stack->n; i++)
                                        json_uint(json, stack->frames[i]);
                        }
                }
}

static void write_units(JsonWriter *json, const Dump sides[SIDES], const Diff *diff) {
        Scale scale = scale_of(sides[AFTER].profile, sides[AFTER].event);

        json_printable(json_key(json, "unit"), diff ? diff->unit : scale.is_time ? "seconds" : scale.unit);
        /* Scales are too small for the decimals of our JSON. */
        JSON_ARRAY(json_key(json, "divisors"))
                for (Side side = 0; side < SIDES; side++)
                        json_double(json, diff            ? 1 / (diff->sides[side].scale ?: 1)
                                          : scale.is_time ? (double) NS_PER_SEC
                                                          : 1);
        JSON_ARRAY(json_key(json, "samples"))
                for (Side side = 0; side < SIDES; side++)
                        json_uint(json, diff ? diff->sides[side].samples : scale.busy.samples);
        json_boolean(json_key(json, "compares"), diff);
        json_boolean(json_key(json, "significant"), diff && diff->total.significant);
}

static void write_data(JsonWriter *json, const Dump sides[SIDES], const char *const *names, const Diff *diff) {
        const Query *query = &sides[AFTER].source->query;
        const char *asked_for = query->terms[FILTER_SYM].n > 0 ? query->terms[FILTER_SYM].items->text : NULL;
        _cleanup_(flat_stacks_deinit) FlatStacks flat =
                diff ? flat_stacks_of_diff(diff, sides[BEFORE].profile, sides[AFTER].profile)
                     : flat_stacks_in_detail(sides[AFTER].profile, sides[AFTER].event, asked_for);

        JSON_OBJECT(json) {
                html_write_header(json, sides, names);
                write_units(json, sides, diff);
                json_boolean(json_key(json, "unfolded"), sides[AFTER].unfold || !fold_suits(query));
                json_boolean(json_key(json, "with_rest"), sides[AFTER].with_rest);
                write_functions(json, &flat);
                write_stacks(json, &flat);
                if (diff)
                        html_write_sides(json, sides, &flat);
                else
                        html_write_timeline(json, &sides[AFTER], &flat);
        }
}

/* Inside a script element only "<" means anything to HTML, and JSON has it only in strings. */
static ssize_t write_escaped(void *file, const char *text, size_t size) {
        for (size_t i = 0; i < size; i++)
                if (text[i] == '<')
                        fputs_unlocked("\\u003c", file);
                else
                        putc_unlocked(text[i], (FILE *) file);
        return (ssize_t) size;
}

/* Writes the page up to a mark, and returns what follows the mark. */
static const char *write_until(const char *rest, const char *mark, FILE *file) {
        size_t n = (size_t) (strstr(rest, mark) - rest);

        fwrite(rest, 1, n, file);
        return rest + n + strlen(mark);
}

void html_write(const Dump sides[SIDES], const char *const *names, const Diff *diff, FILE *file) {
        FILE *escaped = fopencookie(file, "w", (cookie_io_functions_t){ .write = write_escaped });
        const char *rest = (const char *) page;

        if (!escaped)
                memory_exhausted();
        rest = write_until(rest, "{{style}}\n", file);
        fputs((const char *) style, file);
        rest = write_until(rest, "{{profile}}\n", file);
        write_data(&(JsonWriter){ escaped }, sides, names, diff);
        fclose(escaped);
        rest = write_until(rest, "{{script}}\n", file);
        fputs((const char *) script, file);
        fputs(rest, file);
}

int format_write_html(const Dump *dump, FILE *file, Error *error) {
        html_write((Dump[SIDES]){ [AFTER] = *dump }, NULL, NULL, file);
        return 0;
}
