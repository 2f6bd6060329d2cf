#include "daemon/keep/history/plan.h"

#include "proto/base/macro.h"

/* To keep the budget, each end of a range may move outwards by this part of its length. */
#define SLACK_DIVISOR 60

typedef struct Planner {
        Plan *plan;
        const Catalog *catalog;
        const PlanRequest *request;
        uint64_t slack_ns;
        unsigned level; /* none coarser is taken while finer slices exist */
} Planner;

void plan_deinit(Plan *plan) {
        array_deinit(&plan->slices);
}

static bool straddles(const SliceFile *slice, uint64_t step_ns) {
        return step_ns && slice->start_ns / step_ns != (slice->end_ns - 1) / step_ns;
}

static uint64_t span_length_ns(const PlanRequest *request, const SliceFile *slice) {
        return slice->level == 0 && request->has_steps ? SLICE_STEP_NS : slice_levels[slice->level].length_ns;
}

static bool is_too_coarse(const Planner *planner, const SliceFile *slice) {
        bool overhangs = slice->start_ns < planner->request->since_ns || slice->end_ns > planner->request->until_ns;

        return slice->level > planner->level || straddles(slice, planner->plan->step_ns) ||
               (overhangs && slice_levels[slice->level].length_ns > planner->slack_ns);
}

static void take(Planner *planner, SliceFile *slice) {
        const SliceFile *finest = slice;
        Plan *plan = planner->plan;

        while (slice_levels[finest->level].length_ns > planner->slack_ns && catalog_has_finer(planner->catalog, finest))
                finest = catalog_find(planner->catalog, finest->level - 1, finest->first);
        plan->resolution_ns = MAX(plan->resolution_ns, span_length_ns(planner->request, finest));
        plan->size_bytes += slice->size_bytes;
        array_push(&plan->slices, slice);
}

/* Covers the numbers from `next` to `last` with the first `n_levels` levels. */
static void cover(Planner *planner, unsigned n_levels, uint64_t next, uint64_t last) {
        if (n_levels == 0 || next > last)
                return;

        const PlanRequest *request = planner->request;
        unsigned level = n_levels - 1;
        const SliceFiles *slices = &planner->catalog->levels[level];

        for (size_t i = catalog_seek(planner->catalog, level, next); i < slices->n && slices->items[i].last <= last;
             i++) {
                SliceFile *slice = &slices->items[i];

                if (slice->first < next || slice->state != SLICE_SOUND)
                        continue;
                cover(planner, level, next, slice->first - 1);
                next = slice->last + 1;
                if (!slice_overlaps(slice, request->since_ns, request->until_ns))
                        continue;
                if (is_too_coarse(planner, slice) && catalog_has_finer(planner->catalog, slice))
                        cover(planner, level, slice->first, slice->last);
                else
                        take(planner, slice);
        }
        cover(planner, level, next, last);
}

static bool try_plan(Planner *planner) {
        Plan *plan = planner->plan;

        plan->slices.n = 0;
        plan->size_bytes = plan->resolution_ns = 0;
        cover(planner, LEVELS, 1, UINT64_MAX);
        return plan->size_bytes <= planner->request->budget_bytes;
}

static void plan_cheaply(Plan *plan, const Catalog *catalog, const PlanRequest *request) {
        Planner planner = { plan, catalog, request };

        for (; planner.level < LEVELS; planner.level++)
                if (try_plan(&planner))
                        return;
        planner.slack_ns = (request->until_ns - request->since_ns) / SLACK_DIVISOR;
        try_plan(&planner);
}

/* A slice of several whole steps is a long row in the series. One that ends within a step would overlap the next. */
static bool breaks_steps(const Plan *plan, const PlanRequest *request) {
        ARRAY_FOREACH(slice, &plan->slices)
                if (straddles(*slice, plan->step_ns) && span_length_ns(request, *slice) % plan->step_ns != 0 &&
                    plan->step_ns % span_length_ns(request, *slice) != 0)
                        return true;
        return false;
}

void plan_query(Plan *plan, const Catalog *catalog, const PlanRequest *request) {
        plan->step_ns = request->step_ns;
        plan_cheaply(plan, catalog, request);
        if (!breaks_steps(plan, request))
                return;

        plan->step_ns += plan->resolution_ns - plan->step_ns % plan->resolution_ns;
        plan_cheaply(plan, catalog, request);
}

void plan_sum(Plan *plan, const Catalog *catalog, const SliceFile *sum) {
        Planner planner = { plan, catalog, &(PlanRequest){ .until_ns = UINT64_MAX }, .level = LEVELS };

        cover(&planner, sum->level, sum->first, sum->last);
}
