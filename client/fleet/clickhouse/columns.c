#include "client/fleet/clickhouse/columns.h"

#include "proto/base/memory.h"

const Column stack_columns[] = {
        { "event", offsetof(Sample, event), sizeof(EventId), ROW_EVENT },
        { "cut", offsetof(Sample, cut), sizeof(StringId), ROW_STRING },
        { "kill", offsetof(Sample, kill), sizeof(KillId), ROW_KILL },
        {},
};

const Column *span_sum_columns(void) {
        const Column *column = span_schema.columns;

        while (column->offset < offsetof(Span, covered_ns))
                column++;
        return column;
}

static bool is_among(const Column *column, const char *const *names) {
        while (*names && strcmp(*names, column->name) != 0)
                names++;
        return *names;
}

static bool is_stored(const Column *column, const Column *columns) {
        return !column->detail && !is_among(column, (const char *[]){ "parent", "tid", NULL }) &&
               !(column->is_host && columns == span_sum_columns());
}

static bool is_nested(const Column *column) {
        return column->refers != COLUMN_NUMBER && column->refers != ROW_STRING;
}

#define STORED_FOREACH(column, columns)                              \
        for (const Column *column = columns; column->name; column++) \
                if (is_stored(column, columns))

void columns_add_names(Sql *sql, const Column *columns, const char *before, const char *after) {
        STORED_FOREACH(column, columns) {
                _cleanup_free_ char *prefix = string_format("%s%s_", before, column->name);
                const char *type = column->refers == ROW_STRING ? " String" : column->size == 8 ? " UInt64" : " UInt32";

                if (is_nested(column))
                        columns_add_names(sql, row_schemas[column->refers].columns, prefix, after);
                else
                        sql_add(sql, ", %s%s%s", before, column->name, after ?: type);
        }
}

void columns_put(Bytes *rows, const Column *columns, const Profile *profile, const void *row, bool as_program) {
        static const char *const of_process[] = { "host", "pid", "ppid", "start_ns", "end_ns", "cmdline", NULL };

        STORED_FOREACH(column, columns) {
                uint64_t value = column_get(column, row) ?: column->is_host ? profile->host : 0;

                if (as_program && is_among(column, of_process))
                        value = 0;
                if (is_nested(column))
                        columns_put(rows, row_schemas[column->refers].columns, profile,
                                    pool_get(&profile->rows[column->refers], (uint32_t) value), as_program);
                else if (column->refers == ROW_STRING)
                        put_string(rows, profile_string(profile, (StringId) value));
                else
                        put_number(rows, value, column->size);
        }
}

void columns_read(Rows *rows, const Column *columns, Profile *profile, void *row) {
        STORED_FOREACH(column, columns) {
                if (is_nested(column)) {
                        AnyRow nested = {};

                        columns_read(rows, row_schemas[column->refers].columns, profile, &nested);
                        column_set(column, row, profile_add_row(profile, column->refers, &nested));
                } else if (column->refers == ROW_STRING) {
                        _cleanup_free_ char *text = rows_string(rows);

                        column_set(column, row, profile_add_string(profile, text));
                } else
                        column_set(column, row, rows_number(rows, column->size));
        }
}
