#include "client/fleet/clickhouse/tables.h"

#include <time.h>

#include "client/fleet/clickhouse/columns.h"
#include "proto/base/memory.h"

#define FIRST_VERSION_WITH_TTL 20

#define BY_ID "day Date, id UInt64"
#define BY_BATCH "day Date, memory UInt8, seconds UInt32, time DateTime, batch UInt64, host String, "

static const struct {
        const char *name, *columns, *order, *sharding;
} tables[STORE_TABLES] = {
        [TABLE_FRAMES] = { "frames", BY_ID, "id", "id" },
        [TABLE_STACKS] = { "stacks", BY_ID ", frames Array(UInt64), kernel_frames UInt32", "id", "id" },
        [TABLE_THREADS] = { "threads", BY_ID ", ancestors Array(UInt32)", "id", "id" },
        [TABLE_SAMPLES] = { "samples",
                            BY_BATCH "thread UInt64, program UInt64, stack UInt64, outline UInt64, unit String, "
                                     "process String, event String, gauge UInt8, in_kernel UInt8, count UInt64, "
                                     "value UInt64, max_value UInt64",
                            "(memory, seconds, time, program, stack)", "stack" },
        [TABLE_PROCESS_TOTALS] = { "process_totals",
                                   BY_BATCH "thread UInt64, program UInt64, cgroup String, limit_millicores UInt64, "
                                            "throttled_ns UInt64, forks UInt64",
                                   "(memory, seconds, time, program)", "batch" },
        [TABLE_SLICES] = { "slices",
                           BY_BATCH
                           "labels Array(String), summary UInt8, merged UInt8, keep_days UInt32, push_seconds UInt32, "
                           "start_ns UInt64, end_ns UInt64, frequency UInt64, cpus Array(UInt32), "
                           "cpus_user Array(UInt64), cpus_kernel Array(UInt64), cpus_idle Array(UInt64), "
                           "cpus_hidden Array(UInt64)",
                           "(memory, seconds, time, host)", "cityHash64(host)" },
};

const char *table_name(StoreTable table) {
        return tables[table].name;
}

/* These follow those above. */
static const Column *model_columns(StoreTable table) {
        static const Column none[1];

        return table == TABLE_FRAMES    ? row_schemas[ROW_FRAME].columns
               : table == TABLE_STACKS  ? stack_columns
               : table == TABLE_THREADS ? row_schemas[ROW_THREAD].columns
               : table == TABLE_SLICES  ? span_sum_columns()
                                        : none;
}

typedef struct Server {
        bool is_ready, is_distributed, has_keeper, has_ttl;
        unsigned ttl_days; /* of the tables; 0 if they have none */
} Server;

static int server_ask(Http *http, Server *ret, Error *error) {
        _cleanup_(array_cleanup) Sql sql = {};
        Rows rows;

        sql_add(&sql,
                "SELECT countIf(database = 'cpuprof' AND name = 'minutes') > 0, "
                "countIf(database = 'cpuprof' AND name = 'slices_local') > 0, "
                "countIf(database = 'system' AND name = 'zookeeper') > 0, "
                "toUInt32(splitByChar('.', version())[1]) >= %d, "
                "max(toUInt32OrZero(extract(if(database = 'cpuprof', engine_full, ''), 'toIntervalDay.([0-9]+)'))) "
                "FROM system.tables WHERE database IN ('cpuprof', 'system')",
                FIRST_VERSION_WITH_TTL);
        int r = sql_select(http, &sql, NULL, &rows, error);
        ret->is_ready = rows_number(&rows, 1);
        ret->is_distributed = rows_number(&rows, 1);
        ret->has_keeper = rows_number(&rows, 1);
        ret->has_ttl = rows_number(&rows, 1);
        ret->ttl_days = (unsigned) rows_number(&rows, 4);
        rows.is_cut |= rows_remain(&rows);
        return r ?: rows_check(&rows, error);
}

/* Without ZooKeeper, a statement reaches only the server that it is sent to. */
static char *on_cluster(const Server *server, const char *cluster) {
        Sql sql = {};

        if (!cluster || !server->has_keeper)
                return string_copy("");
        sql_add(&sql, " ON CLUSTER ");
        sql_add_text(&sql, cluster);
        return sql.items;
}

static int run_and_clear(Http *http, Sql *sql, Error *error) {
        int r = sql_run(http, sql, error);

        sql->n = 0;
        return r;
}

int tables_create(Http *http, const char *cluster, unsigned *keep_days, Error *error) {
        _cleanup_(array_cleanup) Sql sql = {}, name = {};
        Server server;
        int r = server_ask(http, &server, error);

        if (r >= 0 && server.is_ready && cluster && !server.is_distributed)
                return error_set(error, EEXIST, "unsupported",
                                 "the tables exist, and are on no cluster: leave out --cluster, or drop the database");
        if (r >= 0 && server.ttl_days > 0)
                *keep_days = server.ttl_days - 1;
        if (r < 0 || server.is_ready)
                return r;

        /* The name is checked first, or a mistyped one would leave tables behind. */
        sql_add_text(&name, cluster ?: "");
        sql_add(&sql, "SELECT 1 FROM system.clusters WHERE cluster = %s", name.items);
        if (cluster && (r = run_and_clear(http, &sql, error)) >= 0 && http_reply(http)->body.n == 0)
                r = error_set(error, ENOENT, "not-found", "the server knows no cluster '%s'", cluster);

        _cleanup_free_ char *on = on_cluster(&server, cluster);
        sql.n = 0;
        sql_add(&sql, "CREATE DATABASE IF NOT EXISTS cpuprof%s", on);
        r = r ?: run_and_clear(http, &sql, error);

        for (StoreTable table = 0; r >= 0 && table < STORE_TABLES; table++) {
                const char *own = tables[table].name;

                sql_add(&sql, "CREATE TABLE IF NOT EXISTS cpuprof.%s%s%s (%s", own, cluster ? "_local" : "", on,
                        tables[table].columns);
                columns_add_names(&sql, model_columns(table), "", NULL);
                sql_add(&sql, ") ENGINE = %sMergeTree PARTITION BY day ORDER BY %s",
                        table < TABLE_SAMPLES ? "Replacing" : "", tables[table].order);
                if (server.has_ttl)
                        sql_add(&sql, " TTL day + INTERVAL %u DAY SETTINGS ttl_only_drop_parts = 1", *keep_days + 1);
                r = run_and_clear(http, &sql, error);
                if (r < 0 || !cluster)
                        continue;
                sql_add(&sql,
                        "CREATE TABLE IF NOT EXISTS cpuprof.%s%s AS cpuprof.%s_local "
                        "ENGINE = Distributed(%s, cpuprof, %s_local, %s)",
                        own, on, own, name.items, own, tables[table].sharding);
                r = run_and_clear(http, &sql, error);
        }

        sql_add(&sql,
                "CREATE VIEW IF NOT EXISTS cpuprof.minutes%s AS SELECT host, time, "
                "argMax(batch, (covered_ns, batch)) AS chosen, argMax(labels, (covered_ns, batch)) AS host_labels "
                "FROM cpuprof.slices WHERE memory = 0 AND seconds = 60 GROUP BY host, time",
                on);
        return r ?: sql_run(http, &sql, error);
}

int tables_expire(Http *http, const char *cluster, Error *error) {
        _cleanup_(array_cleanup) Sql sql = {};
        Server server;
        Rows rows;
        int r = server_ask(http, &server, error);

        _cleanup_free_ char *on = on_cluster(&server, cluster);

        for (StoreTable table = STORE_TABLES; r >= 0 && !server.has_ttl && table-- > 0;) {
                _cleanup_free_ char *name =
                        string_format("%s%s", tables[table].name, server.is_distributed ? "_local" : "");
                _cleanup_(array_cleanup) Ids days = {};

                sql.n = 0;
                sql_add(&sql,
                        "SELECT DISTINCT toUInt32(max_date) FROM system.parts WHERE active AND database = 'cpuprof' "
                        "AND table = '%s' AND toUInt32(max_date) + (SELECT if(count() = 0, 99999, max(keep_days)) "
                        "FROM cpuprof.slices WHERE day >= today() - 1) < intDiv(toUInt32(now()), %d)",
                        name, DAY_SECONDS);
                for (r = sql_select(http, &sql, NULL, &rows, error); rows_remain(&rows);)
                        array_push(&days, rows_number(&rows, 4));
                for (size_t i = 0; r >= 0 && i < days.n; i++) {
                        char date[16];

                        strftime(date, sizeof(date), "%F", gmtime(&(time_t){ (time_t) days.items[i] * DAY_SECONDS }));
                        sql.n = 0;
                        sql_add(&sql, "ALTER TABLE cpuprof.%s%s DROP PARTITION '%s'", name, on, date);
                        r = sql_run(http, &sql, error);
                }
        }
        return r;
}

int table_insert(Http *http, StoreTable table, const Bytes *rows, Error *error) {
        _cleanup_(array_cleanup) Sql sql = {};

        sql_add(&sql, "INSERT INTO cpuprof.%s (", tables[table].name);
        for (const char *column = tables[table].columns; column; column = strchr(column + 1, ','))
                sql_add(&sql, "%.*s", (int) strcspn(column + 2, " ") + 2, column);
        columns_add_names(&sql, model_columns(table), "", "");
        sql_add(&sql, ") FORMAT RowBinary");
        return sql_insert(http, &sql, rows, error);
}
