#include "client/formats/flame.h"

#include "client/analysis/cost.h"
#include "client/dictionary/dictionary.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define NAMES_WARNING_MIN_PERCENT 5

static const unsigned char page[] = {
#include "client/formats/page.html.h"
        0
};
static const unsigned char style[] = {
#include "client/formats/flame.css.h"
        0
};
static const unsigned char script[] = {
#include "client/formats/flame.js.h"
        0
};

/* A browser would obey the marks that reorder text, as a terminal does. */
static void write_printable(JsonWriter *json, const char *text) {
        size_t size = 4 * strlen(text) + 1;
        _cleanup_free_ char *printable = memory_new(char, size);

        json_string(json, text_printable(text, printable, size));
}

static const char *kind_name(const FlatFunction *function) {
        static const char *const names[] = { [MODULE_NATIVE] = "user",
                                             [MODULE_KERNEL] = "kernel",
                                             [MODULE_JIT] = "jit",
                                             [MODULE_INTERPRETED] = "interpreted" };

        return function->is_heading ? "process" : names[function->kind < ELEMENTSOF(names) ? function->kind : 0];
}

static void write_functions(JsonWriter *json, const FlatStacks *flat) {
        _cleanup_(dictionary_freep) Dictionary *dictionary = dictionary_load_and_warn(&(Error){});

        JSON_ARRAY(json_key(json, "functions"))
                ARRAY_FOREACH(function, &flat->functions) {
                        const char *description = function->kind == MODULE_KERNEL
                                                          ? dictionary_describe(dictionary, function->name)
                                                          : NULL;

                        JSON_OBJECT(json) {
                                write_printable(json_key(json, "name"), function->name);
                                write_printable(json_key(json, "module"), function->module);
                                json_string(json_key(json, "kind"), kind_name(function));
                                if (description)
                                        write_printable(json_key(json, "description"), description);
                                if (function->change && function->change->self.significant)
                                        json_boolean(json_key(json, "self_significant"), true);
                                if (function->change && function->change->inclusive.significant)
                                        json_boolean(json_key(json, "total_significant"), true);
                        }
                }
}

static void write_stacks(JsonWriter *json, const FlatStacks *flat) {
        JSON_ARRAY(json_key(json, "stacks"))
                ARRAY_FOREACH(stack, &flat->stacks) {
                        size_t shared = stack == flat->stacks.items ? 0 : flat_stacks_shared(stack - 1, stack);

                        JSON_ARRAY(json) {
                                json_uint(json, stack->values[BEFORE]);
                                json_uint(json, stack->values[AFTER]);
                                json_uint(json, shared);
                                for (size_t i = shared; i < stack->n; i++)
                                        json_uint(json, stack->functions[i]);
                        }
                }
}

static void write_heading(JsonWriter *json, const Flame *flame) {
        write_printable(json_key(json, "title"), flame->title);
        JSON_ARRAY(json_key(json, "about"))
                for (const FlameSide *side = flame->sides; side < flame->sides + SIDES; side++)
                        if (side->about)
                                write_printable(json, side->about);

        JSON_ARRAY(json_key(json, "warnings"))
                for (const FlameSide *side = flame->sides; side < flame->sides + SIDES; side++)
                        ARRAY_FOREACH(notice, side->warnings ?: &(Warnings){})
                                if (notice->severity > SEVERITY_NAMES || notice->percent >= NAMES_WARNING_MIN_PERCENT)
                                        write_printable(json, notice->message);
}

static void write_data(JsonWriter *json, const Flame *flame) {
        JSON_OBJECT(json) {
                write_heading(json, flame);
                write_printable(json_key(json, "unit"), flame->unit);
                /* Inverted, as they are too small for the decimals of our JSON. */
                JSON_ARRAY(json_key(json, "divisors"))
                        for (Side side = 0; side < SIDES; side++)
                                json_double(json, flame->sides[side].scale > 0 ? 1 / flame->sides[side].scale : 1);
                JSON_ARRAY(json_key(json, "samples"))
                        for (Side side = 0; side < SIDES; side++)
                                json_uint(json, flame->sides[side].samples);
                json_boolean(json_key(json, "compares"), flame->sides[BEFORE].about);
                json_boolean(json_key(json, "significant"), flame->significant);
                write_functions(json, flame->flat);
                write_stacks(json, flame->flat);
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

void flame_write(const Flame *flame, FILE *file) {
        FILE *escaped = fopencookie(file, "w", (cookie_io_functions_t){ .write = write_escaped });
        const char *rest = (const char *) page;

        if (!escaped)
                memory_exhausted();
        rest = write_until(rest, "{{style}}\n", file);
        fputs((const char *) style, file);
        rest = write_until(rest, "{{profile}}\n", file);
        write_data(&(JsonWriter){ escaped }, flame);
        fclose(escaped);
        rest = write_until(rest, "{{script}}\n", file);
        fputs((const char *) script, file);
        fputs(rest, file);
}

int format_write_html(const Dump *dump, FILE *file, Error *error) {
        const Profile *profile = dump->profile;
        _cleanup_(flat_stacks_deinit) FlatStacks flat = flat_stacks_of_profile(profile, dump->event);
        Scale scale = scale_of(profile, dump->event);
        _cleanup_free_ char *title = string_format("%s on %s", scale.is_time ? "CPU time" : scale.event,
                                                   profile_string(profile, profile->host));
        _cleanup_free_ char *about = source_describe(dump->source, profile, dump->event);
        Flame flame = { title, scale.is_time ? "seconds" : scale.unit, &flat };

        flame.sides[AFTER] =
                (FlameSide){ about, dump->warnings, scale.is_time ? ns_to_seconds(1) : 1, scale.busy.samples };
        flame_write(&flame, file);
        return 0;
}
