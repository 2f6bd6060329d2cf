/* Says what the store lacks of the range that was asked for. */
#pragma once

#include "client/fleet/clickhouse/plan.h"

/* What an answer has of one host. */
typedef struct HostRange {
        StringId host;
        uint64_t start_ns, end_ns, covered_ns;
        uint64_t interval_ns; /* between its pushes */
} HostRange;

/* `hosts` maps a StringId to a HostRange. */
int gaps_warn(Profile *profile, const Table *hosts, const Plan *plan, Http *http, const FleetQuery *asked,
              Error *error);
