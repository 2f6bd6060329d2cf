#include "client/fleet/clickhouse/plan.h"

#include <inttypes.h>

#include "client/fleet/clickhouse/conditions.h"
#include "client/fleet/clickhouse/periods.h"
#include "client/fleet/clickhouse/tables.h"
#include "proto/model/memory-events.h"

/* For a command that takes the spans as they come. */
#define DEFAULT_STEPS 10
/* Past this, a condition names only the first and last period of each length. */
#define WHERE_MAX_BYTES (4 * KIB)

typedef struct Batch {
        uint64_t id, host, seconds, time;
} Batch;

typedef ARRAY(Batch) BatchList;

void plan_deinit(Plan *plan) {
        array_deinit(&plan->days);
        array_deinit(&plan->all.ids);
        array_deinit(&plan->all.where);
        array_deinit(&plan->last.ids);
        array_deinit(&plan->last.where);
}

static uint64_t round_up(uint64_t number, uint64_t unit) {
        return (number + unit - 1) / unit * unit;
}

/* A multiple of the longest period that fits, so that summaries can answer. */
static uint64_t default_step_ns(uint64_t length_ns) {
        size_t i = PERIODS_SUMMARIZED - 1;

        while (i > 0 && period_lengths_ns[i] > length_ns / DEFAULT_STEPS)
                i--;
        return round_up(length_ns / DEFAULT_STEPS, period_lengths_ns[i]);
}

static void find_range(Plan *plan, const FleetQuery *asked) {
        const Query *query = asked->query;
        uint64_t last_ns = query->last_ns
                                   ?: query->since_ns || query->until_ns ? 0
                                                                         : FLEET_DEFAULT_SECONDS * NS_PER_SEC;

        plan->until_ns = MIN(query->until_ns ?: asked->now_ns, UINT32_MAX * NS_PER_SEC - NS_PER_SEC * DAY_SECONDS);
        plan->since_ns = last_ns ? plan->until_ns - MIN(last_ns, plan->until_ns) : MIN(query->since_ns, plan->until_ns);

        uint64_t step_ns = query->step_ns == 1 ? default_step_ns(plan->until_ns - plan->since_ns) : query->step_ns;
        plan->step_seconds = round_up(step_ns, PERIOD_MIN_NS) / NS_PER_SEC;
        sql_add(&plan->days, "day BETWEEN toDate(%" PRIu64 ") AND toDate(%" PRIu64 ")",
                plan->since_ns / NS_PER_SEC / DAY_SECONDS, plan->until_ns / NS_PER_SEC / DAY_SECONDS);
}

/* A summary can stand for its shorter periods only if all of them are wanted, in one step. */
static void add_usable(Sql *sql, const Plan *plan, const FleetQuery *asked) {
        uint64_t since = period_start(plan->since_ns, PERIOD_MIN_NS) / NS_PER_SEC;
        uint64_t until = round_up(plan->until_ns, PERIOD_MIN_NS) / NS_PER_SEC;

        sql_add(sql, "FROM cpuprof.slices WHERE %s AND memory = %d AND time < %" PRIu64 " AND (0", plan->days.items,
                query_wants_memory(asked->query), until);
        for (size_t i = 0; i < PERIODS; i++)
                sql_add(sql, " OR seconds = %" PRIu64 " AND time >= %" PRIu64, period_lengths_ns[i] / NS_PER_SEC,
                        period_start(plan->since_ns, period_lengths_ns[i]) / NS_PER_SEC);
        sql_add(sql,
                ") AND (NOT summary OR toUInt32(time) >= %" PRIu64 " AND toUInt32(time) + seconds <= %" PRIu64
                " AND %" PRIu64 " %% seconds = 0)",
                since, until, plan->step_seconds);
        /* Each table and shard drops an expired day in its own time, so what is left of one is not read. */
        sql_add(sql, " AND toUInt32(day) + keep_days >= %" PRIu64, asked->now_ns / NS_PER_SEC / DAY_SECONDS);
        conditions_add_hosts(sql, asked);
}

static int choose(const Plan *plan, Http *http, const FleetQuery *asked, BatchList *list, Error *error) {
        _cleanup_(array_cleanup) Sql sql = {}, usable = {};
        Rows rows;
        int r;

        add_usable(&usable, plan, asked);
        sql_add(&sql, "SELECT argMax(batch, (covered_ns, batch)), cityHash64(host), seconds, time %s", usable.items);
        for (size_t i = 1; i < PERIODS; i++) {
                uint64_t seconds = period_lengths_ns[i] / NS_PER_SEC;
                char key[64];

                snprintf(key, sizeof(key), "cityHash64(host) + intDiv(toUInt32(time), %" PRIu64 ")", seconds);
                sql_add(&sql,
                        " AND (seconds >= %" PRIu64 " OR %s GLOBAL NOT IN (SELECT %s %s AND seconds = %" PRIu64 "))",
                        seconds, key, key, usable.items, seconds);
        }
        sql_add(&sql, " GROUP BY host, seconds, time ORDER BY seconds, time");

        for (r = sql_select(http, &sql, NULL, &rows, error); rows_remain(&rows);) {
                Batch batch = { .id = rows_number(&rows, 8) };

                batch.host = rows_number(&rows, 8);
                batch.seconds = rows_number(&rows, 4);
                batch.time = rows_number(&rows, 4);
                array_push(list, batch);
        }
        return r ?: rows_check(&rows, error);
}

/* The periods are named too, as the tables are sorted by them. */
static void batches_init(Batches *batches, const BatchList *list, const Plan *plan, bool is_memory) {
        size_t run_start = 0;

        sql_add(&batches->where, "%s AND memory = %d AND (0", plan->days.items, is_memory);
        for (size_t i = 0; i < list->n; i++) {
                const Batch *batch = &list->items[i], *next = i + 1 < list->n ? batch + 1 : NULL;

                if (i == run_start)
                        sql_add(&batches->where, " OR seconds = %" PRIu64 " AND time BETWEEN %" PRIu64, batch->seconds,
                                batch->time);
                array_push(&batches->ids, batch->id);
                if (next && next->seconds == batch->seconds &&
                    (next->time <= batch->time + batch->seconds || batches->where.n > WHERE_MAX_BYTES))
                        continue;
                sql_add(&batches->where, " AND %" PRIu64, batch->time);
                run_start = i + 1;
        }
        sql_add(&batches->where, ") AND batch IN ids");
}

static void keep_last(BatchList *list, uint64_t step_seconds) {
        _cleanup_(table_deinit) Table latest = TABLE_INIT(uint64_t[2], uint64_t);
        size_t n = 0;

        for (int pass = 0; pass < 2; pass++)
                ARRAY_FOREACH(batch, list) {
                        uint64_t *time = table_put(
                                &latest, (uint64_t[]){ batch->host, step_seconds ? batch->time / step_seconds : 0 });

                        *time = MAX(*time, batch->time);
                        if (pass == 1 && *time == batch->time)
                                list->items[n++] = *batch;
                }
        list->n = n;
}

int plan_init(Plan *plan, Http *http, const FleetQuery *asked, Error *error) {
        _cleanup_(array_cleanup) BatchList list = {};
        bool is_memory = query_wants_memory(asked->query);

        find_range(plan, asked);
        int r = choose(plan, http, asked, &list, error);
        if (r < 0)
                return r;

        batches_init(&plan->all, &list, plan, is_memory);
        keep_last(&list, plan->step_seconds);
        batches_init(&plan->last, &list, plan, is_memory);
        return 0;
}
