/* Which batches answer a query: for each host, the longest periods that fit the range and the step, and none twice.
 * They are chosen once, so that all parts of an answer agree while hosts go on sending. */
#pragma once

#include "client/fleet/clickhouse/reader.h"
#include "client/fleet/clickhouse/sql.h"

/* Without a range, a fleet answers for this long. */
#define FLEET_DEFAULT_SECONDS 600

typedef struct Batches {
        Ids ids;
        Sql where; /* selects their rows, given them as `ids` */
} Batches;

typedef struct Plan {
        uint64_t since_ns, until_ns; /* as asked */
        uint64_t step_seconds;       /* 0 for one span */
        Sql days;
        Batches all, last; /* a gauge is read in each host's last period of a step */
} Plan;

int plan_init(Plan *plan, Http *http, const FleetQuery *asked, Error *error);
void plan_deinit(Plan *plan);
