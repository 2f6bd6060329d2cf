#include "client/fleet/clickhouse/gaps.h"

#include <inttypes.h>

#include "client/fleet/clickhouse/conditions.h"
#include "client/fleet/clickhouse/periods.h"
#include "client/fleet/clickhouse/tables.h"
#include "proto/base/memory.h"

/* A host is behind once it has sent nothing for its interval and this. */
#define LAG_MAX_NS (20 * NS_PER_SEC)
/* A host that sent within this time before the range is expected in it. */
#define EXPECTED_SECONDS 3600
#define GAP_MIN_NS (500 * NS_PER_MSEC)
#define HOSTS_NAMED_MAX 5

#define CAUSES "its daemon or its push was not running, or is behind, or history expired before it was sent"

static uint64_t due_until(const Plan *plan, const FleetQuery *asked, uint64_t interval_ns) {
        return MIN(plan->until_ns, asked->now_ns - LAG_MAX_NS - CLAMP(interval_ns, PERIOD_MIN_NS, asked->now_ns / 2));
}

/* Counts them in `n`. */
static int warn_silent(Profile *profile, const Table *hosts, const Plan *plan, Http *http, const FleetQuery *asked,
                       size_t *n, Error *error) {
        uint64_t until = plan->since_ns / NS_PER_SEC, since = until - MIN(until, (uint64_t) EXPECTED_SECONDS);
        _cleanup_(array_cleanup) Sql sql = {};
        Rows rows;
        int r;

        sql_add(&sql,
                "SELECT host, max(push_seconds) FROM cpuprof.slices WHERE day >= toDate(%" PRIu64 ") AND memory = 0 "
                "AND seconds = 60 AND time >= %" PRIu64 " AND time < %" PRIu64,
                since / DAY_SECONDS, since, until);
        conditions_add_hosts(&sql, asked);
        sql_add(&sql, " GROUP BY host ORDER BY host");

        for (r = sql_select(http, &sql, NULL, &rows, error); rows_remain(&rows);) {
                _cleanup_free_ char *host = rows_string(&rows);
                bool is_due = due_until(plan, asked, rows_number(&rows, 4) * NS_PER_SEC) > plan->since_ns;

                if (is_due && !table_get(hosts, &(StringId){ profile_add_string(profile, host) }) &&
                    (*n)++ < HOSTS_NAMED_MAX)
                        profile_warn_format(profile, "gap", CAUSES,
                                            "%s: the fleet has nothing of this range, but has of the hour before",
                                            host);
        }
        return r ?: rows_check(&rows, error);
}

int gaps_warn(Profile *profile, const Table *hosts, const Plan *plan, Http *http, const FleetQuery *asked,
              Error *error) {
        bool has_start = asked->query->since_ns || asked->query->last_ns;
        size_t n = 0;
        int r = warn_silent(profile, hosts, plan, http, asked, &n, error);

        TABLE_FOREACH(HostRange, range, hosts) {
                uint64_t start_ns = has_start ? MIN(range->start_ns, plan->since_ns) : range->start_ns;
                uint64_t length_ns = MAX(range->end_ns, due_until(plan, asked, range->interval_ns)) - start_ns;

                if (range->covered_ns + GAP_MIN_NS <= length_ns && n++ < HOSTS_NAMED_MAX)
                        profile_warn_format(profile, "gap", CAUSES, "%s: the fleet lacks %.1f s of these %.1f s",
                                            profile_string(profile, range->host),
                                            ns_to_seconds(length_ns - range->covered_ns), ns_to_seconds(length_ns));
        }
        if (n > HOSTS_NAMED_MAX)
                profile_warn_format(profile, "gap", "", "%zu more hosts have gaps", n - HOSTS_NAMED_MAX);
        if (hosts->n == 0 && n == 0)
                profile_warn(profile, "gap", "no such host has sent anything for this range",
                             "check the range, --hosts and --label");
        return r;
}
