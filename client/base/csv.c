#include "client/base/csv.h"

#include <json-c/json.h>

#include "proto/base/array.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

typedef struct Csv {
        FILE *to;
        const char *table, *main_keys;
        Bytes json;
} Csv;

/* East Asian spreadsheets also take the full-width forms. */
static bool starts_formula(const char *text) {
        static const char *const marks[] = { "=", "+", "-", "@", "＝", "＋", "－", "＠" };

        text += strspn(text, " \"");
        for (size_t i = 0; i < ELEMENTSOF(marks); i++)
                if (text_after(text, marks[i]))
                        return true;
        return false;
}

/* An apostrophe makes a cell text. Some locales split cells at a semicolon, whatever the quotes, so it follows those
 * too. Tabs and line breaks are escaped. */
static void write_text(const char *text, FILE *to) {
        size_t size = 4 * strlen(text) + 1;
        _cleanup_free_ char *printable = memory_new(char, size);

        for (const char *c = text_printable(text, printable, size); *c; c++) {
                if ((c == printable || c[-1] == ';') && starts_formula(c))
                        fputc('\'', to);
                if (*c == '"')
                        fputc('"', to);
                fputc(*c, to);
        }
}

static bool is_cell(json_object *value) {
        if (json_object_is_type(value, json_type_array))
                return json_object_is_type(json_object_array_get_idx(value, 0), json_type_string);
        return !json_object_is_type(value, json_type_object);
}

static void write_cell(json_object *value, FILE *to) {
        bool is_list = json_object_is_type(value, json_type_array);

        if (!value || !is_cell(value))
                return;
        if (!is_list && !json_object_is_type(value, json_type_string)) {
                fputs(json_object_get_string(value), to);
                return;
        }
        fputc('"', to);
        for (size_t i = 0; i < (is_list ? json_object_array_length(value) : 1); i++) {
                fputs(i > 0 ? ";" : "", to);
                write_text(json_object_get_string(is_list ? json_object_array_get_idx(value, i) : value) ?: "", to);
        }
        fputc('"', to);
}

/* With no row, the keys. They are our own, and need no quotes. */
static void write_line(json_object *columns, json_object *row, FILE *to) {
        const char *separator = "";

        json_object_object_foreach(columns, key, unused) {
                (void) unused;
                fputs(EXCHANGE(separator, ","), to);
                if (row)
                        write_cell(json_object_object_get(row, key), to);
                else
                        fputs(key, to);
        }
        fputc('\n', to);
}

static ssize_t csv_write(void *userdata, const char *text, size_t size) {
        array_append(&((Csv *) userdata)->json, text, size);
        return (ssize_t) size;
}

static int csv_finish(void *userdata) {
        _cleanup_free_ Csv *csv = userdata;

        array_push(&csv->json, 0);

        json_object *all = json_tokener_parse(csv->json.items), *columns = json_object_new_object();
        if (!all || !columns)
                memory_exhausted();

        json_object *rows = json_object_object_get(all, csv->table);
        for (size_t i = 0; i < json_object_array_length(rows); i++) {
                json_object_object_foreach(json_object_array_get_idx(rows, i), key, value) if (is_cell(value))
                        json_object_object_add(columns, key, NULL);
        }
        if (json_object_array_length(rows) > 0)
                write_line(columns, NULL, csv->to);
        else
                fprintf(csv->to, "%s\n", csv->main_keys);
        for (size_t i = 0; i < json_object_array_length(rows); i++)
                write_line(columns, json_object_array_get_idx(rows, i), csv->to);

        json_object_put(columns);
        json_object_put(all);
        array_deinit(&csv->json);
        return 0;
}

FILE *csv_open(FILE *to, const char *table, const char *main_keys) {
        FILE *file = fopencookie(memory_copy(&(Csv){ to, table, main_keys }, sizeof(Csv)), "w",
                                 (cookie_io_functions_t){ .write = csv_write, .close = csv_finish });

        if (!file)
                memory_exhausted();
        return file;
}

void csv_closep(FILE **file) {
        if (*file)
                fclose(*file);
}
