/* Which slices answer for a range of time: each sample is in one of them, and they are as fine as the cost allows. */
#pragma once

#include "daemon/keep/history/catalog.h"

typedef struct PlanRequest {
        uint64_t since_ns, until_ns; /* neither is open */
        uint64_t step_ns;            /* a slice should not straddle a multiple of this; 0 for no such wish */
        uint64_t budget_bytes;       /* of files to decode; a plan exceeds it only if none can keep it */
        bool has_steps;              /* the finest slices can be read in steps of SLICE_STEP_NS */
} PlanRequest;

typedef struct Plan {
        ARRAY(SliceFile *) slices; /* in the catalog, in the order in which they were written */
        uint64_t size_bytes;
        uint64_t resolution_ns;
        uint64_t step_ns; /* the request's; or if the slices cannot be grouped by that, the next that fits */
} Plan;

void plan_deinit(Plan *plan);
void plan_query(Plan *plan, const Catalog *catalog, const PlanRequest *request);
/* Fills an empty plan with the fewest slices of finer levels that make up `sum`. */
void plan_sum(Plan *plan, const Catalog *catalog, const SliceFile *sum);
