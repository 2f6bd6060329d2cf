#include "client/fleet/clickhouse/sql.h"

#include <ctype.h>
#include <endian.h>

#include "proto/base/memory.h"
#include "proto/base/text.h"

void sql_add(Sql *sql, const char *format, ...) {
        _cleanup_free_ char *text = string_format_arguments(format);

        array_append(sql, text, strlen(text) + 1);
        sql->n--;
}

void sql_add_text(Sql *sql, const char *text) {
        sql_add(sql, "'");
        for (const unsigned char *c = (const unsigned char *) text; *c; c++)
                sql_add(sql, *c < 0x80 && (isalnum(*c) || strchr("-./_=", *c)) ? "%c" : "\\x%02x", *c);
        sql_add(sql, "'");
}

static void add_literal(Sql *pattern, char c) {
        sql_add(pattern, c > 0 && ispunct(c) ? "\\%c" : "%c", c);
}

/* Returns the closing bracket; or NULL, with nothing added, if there is none. */
static const char *add_class(Sql *pattern, const char *glob) {
        size_t n = pattern->n;
        bool negated = glob[1] == '!' || glob[1] == '^';

        sql_add(pattern, negated ? "[^" : "[");
        for (const char *first = glob + 1 + negated, *c = first, *end; *c; c++)
                if (*c == ']' && c > first) {
                        sql_add(pattern, "]");
                        return c;
                } else if (text_after(c, "[:") && (end = strstr(c + 2, ":]"))) {
                        sql_add(pattern, "%.*s", (int) (end + 2 - c), c);
                        c = end + 1;
                } else if (*c == '-')
                        sql_add(pattern, "-");
                else
                        add_literal(pattern, *(c += *c == '\\' && c[1]));
        pattern->n = n;
        return NULL;
}

void sql_add_glob(Sql *sql, const char *column, const char *glob) {
        _cleanup_(array_cleanup) Sql pattern = {};

        sql_add(sql, "(%s = ", column);
        sql_add_text(sql, glob);
        if (strpbrk(glob, "*?[\\")) {
                sql_add(&pattern, "^(?:");
                for (const char *c = glob, *end; *c; c++)
                        if (*c == '*' || *c == '?')
                                sql_add(&pattern, *c == '*' ? ".*" : ".");
                        else if (*c == '[' && (end = add_class(&pattern, c)))
                                c = end;
                        else
                                add_literal(&pattern, *(c += *c == '\\' && c[1]));
                sql_add(&pattern, ")$");
                sql_add(sql, " OR match(%s, ", column);
                sql_add_text(sql, pattern.items);
                sql_add(sql, ")");
        }
        sql_add(sql, ")");
}

/* Otherwise the status is sent first, and a later failure looks like more rows. */
#define WAIT_FOR_END "wait_end_of_query", "1"

/* Which server of a cluster has failed, and why, is told only after the first line. */
static int post(Http *http, const HttpRequest *request, Error *error) {
        int r = http_post(http, request, error);
        const char *body = http_reply(http)->body.items, *cause = strstr(body, "Log: \n\n");

        if (r != -EREMOTEIO || !cause)
                return r;
        cause += strlen("Log: \n\n");
        return error_set(error, EREMOTEIO, "http", "a shard of the cluster has failed: %.*s",
                         (int) strcspn(cause, "\n"), cause);
}

bool sql_table_is_missing(const Http *http) {
        static const char *const signs[] = { "doesn't exist", "There is no table", "UNKNOWN_DATABASE",
                                             "UNKNOWN_TABLE" };

        for (size_t i = 0; i < ELEMENTSOF(signs); i++)
                if (strstr(http_reply(http)->body.items, signs[i]))
                        return true;
        return false;
}

int sql_run(Http *http, const Sql *sql, Error *error) {
        HttpRequest request = { .parameters = (const char *[]){ WAIT_FOR_END, NULL }, .body = sql->items, sql->n };

        return post(http, &request, error);
}

int sql_select(Http *http, const Sql *sql, const Ids *ids, Rows *ret_rows, Error *error) {
        _cleanup_free_ char *query = string_format("%s FORMAT RowBinary", sql->items);
        HttpRequest request = {
                .parameters =
                        (const char *[]){ WAIT_FOR_END, "ids_structure", "id UInt64", "ids_format", "RowBinary", NULL },
                .body = ids ? ids->items : NULL,
                .size = ids ? ids->n * sizeof(uint64_t) : 0,
                .file = "ids",
                .fields = (const char *[]){ "query", query, NULL },
        };
        int r = ids ? post(http, &request, error) : sql_run(http, &(Sql){ query, strlen(query) }, error);
        const Bytes *body = &http_reply(http)->body;

        *ret_rows = (Rows){ body->items, body->items + (r < 0 ? 0 : body->n) };
        return r;
}

int sql_insert(Http *http, const Sql *sql, const Bytes *rows, Error *error) {
        HttpRequest request = {
                .parameters =
                        (const char *[]){ WAIT_FOR_END, "insert_distributed_sync", "1", "query", sql->items, NULL },
                .headers = (const char *[]){ "Content-Type: application/octet-stream", NULL },
                .body = rows->items,
                .size = rows->n,
        };

        return post(http, &request, error);
}

static bool rows_hold(Rows *rows, uint64_t n, size_t item_size) {
        if (n <= (size_t) (rows->end - rows->next) / item_size)
                return true;
        rows->next = rows->end;
        rows->is_cut = true;
        return false;
}

uint64_t rows_number(Rows *rows, size_t size) {
        uint64_t number = 0;

        if (rows_hold(rows, size, 1))
                memcpy(&number, EXCHANGE(rows->next, rows->next + size), size);
        return le64toh(number);
}

size_t rows_length(Rows *rows, size_t item_size) {
        uint64_t n = 0, byte = 0x80;

        for (unsigned shift = 0; byte & 0x80 && shift < 64; shift += 7)
                n |= ((byte = rows_number(rows, 1)) & 0x7f) << shift;
        return rows_hold(rows, n, item_size) ? n : 0;
}

char *rows_string(Rows *rows) {
        size_t size = rows_length(rows, 1);

        return memory_copy(EXCHANGE(rows->next, rows->next + size), size);
}

int rows_check(const Rows *rows, Error *error) {
        return rows->is_cut ? error_set(error, EPROTO, "bad-reply",
                                        "the server's answer is not what ClickHouse would send; check the URL")
                            : 0;
}

void put_number(Bytes *rows, uint64_t number, size_t size) {
        array_append(rows, &(uint64_t){ htole64(number) }, size);
}

void put_length(Bytes *rows, size_t n) {
        for (; n >= 0x80; n >>= 7)
                put_number(rows, n | 0x80, 1);
        put_number(rows, n, 1);
}

void put_string(Bytes *rows, const char *text) {
        put_length(rows, strlen(text));
        array_append(rows, text, strlen(text));
}
