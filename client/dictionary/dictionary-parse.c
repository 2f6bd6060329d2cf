#include "client/dictionary/dictionary-parse.h"

#include <ctype.h>
#include <iconv.h>
#include <json.h>
#include <strings.h>

#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define BLANKS " \t\r\n"
#define BOM "\xef\xbb\xbf"

DEFINE_CLEANUP(json_object *, json_object_put)
DEFINE_CLEANUP(json_tokener *, json_tokener_free)

void parsed_dictionary_deinit(ParsedDictionary *parsed) {
        ARRAY_FOREACH(entry, &parsed->entries) {
                free(entry->name);
                free(entry->description);
        }
        array_deinit(&parsed->entries);
}

static char *text_convert(const char *text, size_t size, const char *encoding) {
        size_t room = 3 * size;
        char *converted = memory_new(char, room + 1), *in = (char *) text, *out = converted;
        iconv_t converter = iconv_open("UTF-8", encoding);
        bool opened = (intptr_t) converter != -1;

        if (!opened || iconv(converter, &in, &size, &out, &room) == (size_t) -1 || strlen(converted) + converted != out)
                free(TAKE_PTR(converted));
        if (opened)
                iconv_close(converter);
        return converted;
}

static char *text_as_utf8(const char *text, size_t size) {
        char *converted = NULL;

        if (size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
                converted = text_convert(text, size, "UTF-16");
        else if (!text_is_valid(text, size))
                converted = text_convert(text, size, "WINDOWS-1252");
        return converted ?: text_repair(text, size);
}

static unsigned line_at(const char *text, const char *position) {
        unsigned line = 1;

        for (; text < position; text++)
                line += *text == '\n' || (*text == '\r' && text[1] != '\n');
        return line;
}

static size_t length_trimmed(const char *text, size_t size) {
        while (size > 0 && isspace((unsigned char) text[size - 1]))
                size--;
        return size;
}

static char *copy_trimmed(const char *text) {
        text += strspn(text, BLANKS);
        return text_repair(text, length_trimmed(text, strlen(text)));
}

/* json-c keeps no positions, so the entry is looked for again. */
static unsigned entry_line(const char *text, const char *name) {
        _cleanup_free_ char *quoted = string_format("\"%s\"", name);

        return line_at(text, strstr(text, quoted) ?: text);
}

static int entry_parse(const char *text, const char *name, json_object *value, ParsedDictionary *parsed) {
        json_object *description = value, *category = NULL;

        if (json_object_is_type(value, json_type_object)) {
                description = NULL;
                json_object_object_foreach(value, key, field) {
                        if (strcasecmp(key, "description") == 0)
                                description = field;
                        else if (strcasecmp(key, "category") == 0)
                                category = field;
                }
                if (!description && !category && json_object_object_length(value) > 0)
                        return -EINVAL;
        }
        if ((description && !json_object_is_type(description, json_type_string)) ||
            (category && !json_object_is_type(category, json_type_string)))
                return -EINVAL;

        _cleanup_free_ char *category_text = copy_trimmed(json_object_get_string(category) ?: "");
        if (*category_text && strcasecmp(category_text, category_name(category_from_name(category_text))) != 0 &&
            !parsed->warning.message[0])
                error_format(&parsed->warning, EINVAL, "unknown-category",
                             "\"%.60s\" is no category, and is ignored at line %u", category_text,
                             entry_line(text, name));
        array_push(&parsed->entries,
                   (ParsedEntry){ copy_trimmed(name), copy_trimmed(json_object_get_string(description) ?: ""),
                                  category_from_name(category_text) });
        return 0;
}

int dictionary_parse(const char *bytes, size_t size, ParsedDictionary *parsed, Error *error) {
        _cleanup_free_ char *utf8 = text_as_utf8(bytes, size);
        _cleanup_(json_tokener_freep) json_tokener *tokener = json_tokener_new();
        const char *text = text_after(utf8, BOM) ?: utf8;
        size_t length = length_trimmed(text, strlen(text));

        if (!tokener)
                memory_exhausted();
        if (length == 0)
                return 0;

        _cleanup_(json_object_putp) json_object *root = json_tokener_parse_ex(tokener, text, (int) strlen(text) + 1);
        enum json_tokener_error failure = json_tokener_get_error(tokener);
        const char *end = text + MIN(json_tokener_get_parse_end(tokener), length);

        if (failure != json_tokener_success)
                return error_set(error, EINVAL, "bad-dictionary", "syntax error (%s) at line %u",
                                 failure == json_tokener_continue ? "unexpected end of data"
                                                                  : json_tokener_error_desc(failure),
                                 line_at(text, end));
        if (!json_object_is_type(root, json_type_object))
                return error_set(error, EINVAL, "bad-dictionary", "syntax error ('{' expected) at line %u",
                                 line_at(text, text + strspn(text, BLANKS)));
        if (end < text + length)
                return error_set(error, EINVAL, "bad-dictionary", "syntax error (text after the last '}') at line %u",
                                 line_at(text, end));

        json_object_object_foreach(root, name, value) {
                if (entry_parse(text, name, value, parsed) < 0)
                        return error_set(error, EINVAL, "bad-dictionary",
                                         "\"%.60s\" needs {\"description\": \"...\", \"category\": \"...\"} at line %u",
                                         name, entry_line(text, name));
        }
        return 0;
}

static void append_text(Bytes *out, const char *text) {
        array_append(out, text, strlen(text));
}

static void append_quoted(Bytes *out, const char *before, const char *text) {
        _cleanup_(json_object_putp) json_object *string = json_object_new_string(text);

        append_text(out, before);
        append_text(out, json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE));
}

static void append_entries(Bytes *out, const ParsedDictionary *added, const char *newline) {
        ARRAY_FOREACH(entry, &added->entries) {
                append_text(out, entry == added->entries.items ? "" : ",");
                append_text(out, newline);
                append_quoted(out, "  ", entry->name);
                append_quoted(out, ": {\"description\": ", entry->description);
                append_quoted(out, ", \"category\": ", category_name(entry->category));
                append_text(out, "}");
        }
}

static bool holds_entries(const Bytes *text, size_t n) {
        _cleanup_(parsed_dictionary_deinit) ParsedDictionary parsed = {};
        Error error;

        return dictionary_parse(text->items, text->n, &parsed, &error) >= 0 && parsed.entries.n == n;
}

int dictionary_append(const char *text, size_t size, const ParsedDictionary *added, Bytes *ret_text, Error *error) {
        /* What precedes the brace may be an entry, a comma or a comment; the parser tells which separator fits. */
        static const char *const separators[] = { ",", "", "\n," };
        _cleanup_(parsed_dictionary_deinit) ParsedDictionary before = {};
        const char *newline = memmem(text, size, "\r\n", 2) ? "\r\n" : "\n";
        int r = dictionary_parse(text, size, &before, error);

        if (r < 0)
                return r;

        const char *brace = memrchr(text, '}', size);
        size_t at = length_trimmed(text, brace ? (size_t) (brace - text) : size);
        for (size_t i = 0; i < ELEMENTSOF(separators); i++) {
                Bytes out = {};

                array_append(&out, text, at);
                append_text(&out, brace ? separators[i] : "{");
                append_entries(&out, added, newline);
                append_text(&out, brace ? "" : "\n}\n");
                append_text(&out, brace == text + at ? newline : "");
                array_append(&out, text + at, size - at);
                if (holds_entries(&out, before.entries.n + added->entries.n)) {
                        *ret_text = out;
                        return 0;
                }
                array_deinit(&out);
        }
        return error_set(error, EINVAL, "bad-dictionary", "cannot add to it: save it as UTF-8, ending in '}'");
}
