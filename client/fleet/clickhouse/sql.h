/* Statements for ClickHouse, from 18.16 on, and its format RowBinary. */
#pragma once

#include "client/base/http.h"

/* Followed by a NUL, once anything has been added. */
typedef Bytes Sql;
typedef ARRAY(uint64_t) Ids;

__attribute__((format(printf, 2, 3))) void sql_add(Sql *sql, const char *format, ...);
/* The only way for a name or a label to get into a statement. */
void sql_add_text(Sql *sql, const char *text);
/* A condition: the column holds this very text, or matches it as fnmatch() would. */
void sql_add_glob(Sql *sql, const char *column, const char *glob);

/* An answer. Reading past its end gives zeroes. It holds until the next request. */
typedef struct Rows {
        const char *next, *end;
        bool is_cut;
} Rows;

int sql_run(Http *http, const Sql *sql, Error *error);
/* `ids` may be NULL; the statement has them as the table `ids`. Numbers must be selected with their exact types. */
int sql_select(Http *http, const Sql *sql, const Ids *ids, Rows *ret_rows, Error *error);
/* It has succeeded only when every shard has its part. */
int sql_insert(Http *http, const Sql *sql, const Bytes *rows, Error *error);
/* After -EREMOTEIO: whether that is the cause, on this server or on a shard. */
bool sql_table_is_missing(const Http *http);

static inline bool rows_remain(const Rows *rows) {
        return rows->next < rows->end;
}

uint64_t rows_number(Rows *rows, size_t size);
/* Of an array or a string. The answer has room for that many items. */
size_t rows_length(Rows *rows, size_t item_size);
/* Allocated. */
char *rows_string(Rows *rows);
/* Fails if the last row was not whole. */
int rows_check(const Rows *rows, Error *error);

void put_number(Bytes *rows, uint64_t number, size_t size);
void put_length(Bytes *rows, size_t n);
void put_string(Bytes *rows, const char *text);
