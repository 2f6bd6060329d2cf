#include "client/fleet/clickhouse/conditions.h"

#include <ctype.h>
#include <inttypes.h>

#include "proto/base/memory.h"

/* More would make a statement longer than a server takes. */
#define PROGRAMS_LISTED_MAX 4000

typedef void TermWriter(Sql *sql, const char *column, const char *text);

static void add_equal(Sql *sql, const char *column, const char *text) {
        sql_add(sql, "%s = ", column);
        sql_add_text(sql, text);
}

static void add_unit(Sql *sql, const char *column, const char *text) {
        _cleanup_free_ char *service = string_format("%s.service", text);

        sql_add(sql, "%s != '' AND (", column);
        sql_add_glob(sql, column, text);
        sql_add(sql, " OR ");
        sql_add_glob(sql, column, service);
        sql_add(sql, ")");
}

static void add_cgroup(Sql *sql, const char *column, const char *text) {
        size_t n = strlen(text += strspn(text, "/"));

        while (n > 0 && text[n - 1] == '/')
                n--;

        _cleanup_free_ char *prefix = string_format("/%.*s%s", (int) n, text, n ? "/" : "");
        sql_add(sql, "position(concat(%s, '/'), ", column);
        sql_add_text(sql, prefix);
        sql_add(sql, ") = 1");
}

/* Any of the terms in any of the columns. */
static void add_texts(Sql *sql, const Query *query, Filter filter, TermWriter *add, const char *const *columns) {
        if (query->terms[filter].n == 0)
                return;
        sql_add(sql, " AND (0");
        ARRAY_FOREACH(term, &query->terms[filter])
                for (const char *const *column = columns; *column && (*term->text || column == columns); column++) {
                        sql_add(sql, " OR ");
                        add(sql, *column, term->text);
                }
        sql_add(sql, ")");
}

#define COLUMNS(...) ((const char *[]){ __VA_ARGS__, NULL })

static void add_numbers(Sql *sql, const Query *query, Filter filter, const char *before, const char *after) {
        ARRAY_FOREACH(term, &query->terms[filter])
                sql_add(sql, "%s%s%u%s", term == query->terms[filter].items ? " AND " : ", ",
                        term == query->terms[filter].items ? before : "", term->number,
                        term == array_last(&query->terms[filter]) ? after : "");
}

/* Host names ignore letter case. */
static void add_host(Sql *sql, const char *glob) {
        _cleanup_free_ char *lower = string_copy(glob);

        for (char *c = lower; *c; c++)
                *c = (char) (*c > 0 ? tolower(*c) : *c);
        sql_add_glob(sql, "lower(host)", lower);
}

void conditions_add_hosts(Sql *sql, const FleetQuery *asked) {
        const Words *labels = &asked->fleet->labels;

        ARRAY_FOREACH(glob, asked->hosts) {
                sql_add(sql, glob == asked->hosts->items ? " AND (" : " OR ");
                add_host(sql, *glob);
                sql_add(sql, "%s", glob == array_last(asked->hosts) ? ")" : "");
        }
        if (asked->side) {
                sql_add(sql, asked->side_is_excluded ? " AND NOT " : " AND ");
                add_host(sql, asked->side);
        }
        ARRAY_FOREACH(label, labels) {
                sql_add(sql, " AND (0");
                ARRAY_FOREACH(other, labels)
                        if (strncmp(*label, *other, strcspn(*label, "=") + 1) == 0) {
                                sql_add(sql, " OR has(labels, ");
                                sql_add_text(sql, *other);
                                sql_add(sql, ")");
                        }
                sql_add(sql, ")");
        }
}

/* The tables are sorted by program, but an older server skips the other programs only for a list, not for a subquery.
 */
static int add_programs(Sql *sql, Http *http, const char *days, const Sql *where, Error *error) {
        _cleanup_free_ char *all = string_format(
                "SELECT DISTINCT id FROM cpuprof.threads WHERE %s AND process_host = ''%s", days, where->items);
        _cleanup_(array_cleanup) Sql some = {};
        Rows rows;

        sql_add(&some, "%s LIMIT %d", all, PROGRAMS_LISTED_MAX);
        int r = sql_select(http, &some, NULL, &rows, error);
        if ((size_t) (rows.end - rows.next) >= PROGRAMS_LISTED_MAX * sizeof(uint64_t)) {
                sql_add(sql, " AND program GLOBAL IN (%s)", all);
                return 0;
        }
        sql_add(sql, " AND program IN (0");
        while (rows_remain(&rows))
                sql_add(sql, ", %" PRIu64, rows_number(&rows, 8));
        sql_add(sql, ")");
        return r ?: rows_check(&rows, error);
}

int conditions_add_processes(Sql *sql, Http *http, const Query *query, const char *days, bool with_comm, Error *error) {
        _cleanup_(array_cleanup) Sql where = {};

        add_numbers(&where, query, FILTER_PID, "process_pid IN (", ")");
        add_numbers(&where, query, FILTER_TREE, "arrayExists(pid -> pid IN (", "), ancestors)");

        bool has_pids = where.n > 0;
        add_numbers(&where, query, FILTER_UID, "process_uid IN (", ")");
        add_texts(&where, query, FILTER_PROCESS, add_equal,
                  COLUMNS("process_name", "process_started", "process_script", "process_label"));
        add_texts(&where, query, FILTER_UNIT, add_unit, COLUMNS("process_unit"));
        add_texts(&where, query, FILTER_CGROUP, add_cgroup, COLUMNS("process_cgroup"));
        if (with_comm)
                add_texts(&where, query, FILTER_COMM, add_equal, COLUMNS("comm"));
        if (has_pids)
                sql_add(sql, " AND thread GLOBAL IN (SELECT id FROM cpuprof.threads WHERE %s%s)", days, where.items);
        return has_pids || where.n == 0 ? 0 : add_programs(sql, http, days, &where, error);
}

static void add_frames(Sql *sql, const char *days, const char *frame, const Sql *where) {
        if (where->n > 0)
                sql_add(sql,
                        " AND stack GLOBAL IN (SELECT DISTINCT id FROM cpuprof.stacks WHERE %s AND %s GLOBAL IN "
                        "(SELECT id FROM cpuprof.frames WHERE %s%s))",
                        days, frame, days, where->items);
}

void conditions_add_code(Sql *sql, const Query *query, const char *days) {
        _cleanup_(array_cleanup) Sql modules = {}, symbols = {};

        if (query->kernel_only || query->user_only)
                sql_add(sql, " AND in_kernel = %d", query->kernel_only);
        add_texts(sql, query, FILTER_EVENT, add_equal, COLUMNS("event"));
        add_texts(&modules, query, FILTER_DSO, add_equal, COLUMNS("symbol_module_name", "symbol_module_path"));
        add_frames(sql, days, "frames[1]", &modules);
        add_texts(&symbols, query, FILTER_SYM, sql_add_glob, COLUMNS("symbol_name", "symbol_qualified"));
        add_frames(sql, days, "arrayJoin(frames)", &symbols);
}
