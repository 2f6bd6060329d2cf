/* The page's amounts: a cell for each stack, step and thread that has any. */
#include <time.h>

#include "client/analysis/time-steps.h"
#include "client/formats/html.h"
#include "client/formats/json-parts.h"
#include "proto/base/clock.h"

#define STEPS_MAX 360
/* Beyond one for each stack. Steps are made longer until they fit. */
#define EXTRA_CELLS_MAX 150000

typedef struct CellKey {
        uint32_t stack, step, thread;
} CellKey;

typedef struct Cell {
        CellKey key;
        uint64_t value;
} Cell;

typedef struct Lane {
        uint32_t program, tid; /* a position in FlatStacks.functions */
        StringId host, comm;
} Lane;

typedef struct Grid {
        TimeSteps steps;
        ARRAY(Cell) cells;
        ARRAY(Lane) lanes;
} Grid;

static void grid_deinit(Grid *grid) {
        array_deinit(&grid->steps);
        array_deinit(&grid->cells);
        array_deinit(&grid->lanes);
}

static uint64_t *last_reading(Table *readings, const Grid *grid, const Profile *profile, const Sample *sample) {
        return table_put(readings, (uint32_t[]){ (uint32_t) time_steps_find(&grid->steps, sample->time_ns),
                                                 profile_thread_process(profile, sample->thread)->host });
}

/* With no steps, all is in `step`. Of a gauge, each step has only its hosts' last readings. */
static void grid_fill(Grid *grid, const Dump *side, const FlatStacks *flat, Side which, bool has_lanes) {
        _cleanup_(table_deinit) Table cells = TABLE_INIT(CellKey, uint32_t), lanes = TABLE_INIT(Lane, uint32_t),
                                      readings = TABLE_INIT(uint32_t[2], uint64_t);
        const Profile *profile = side->profile;
        bool is_gauge = profile_event(profile, side->event)->is_gauge && grid->steps.n > 0;

        ARRAY_FOREACH(sample, &profile->samples)
                if (is_gauge && sample->event == side->event) {
                        uint64_t *last_ns = last_reading(&readings, grid, profile, sample);

                        *last_ns = MAX(*last_ns, sample->time_ns);
                }
        ARRAY_FOREACH(sample, &profile->samples) {
                if (sample->event != side->event ||
                    (is_gauge && sample->time_ns < *last_reading(&readings, grid, profile, sample)))
                        continue;

                CellKey key = { flat->of_samples[which].items[sample - profile->samples.items],
                                grid->steps.n > 0 ? (uint32_t) time_steps_find(&grid->steps, sample->time_ns) : which };
                if (has_lanes) {
                        const Thread *thread = profile_thread(profile, sample->thread);
                        Lane lane = { flat->frames.items[flat->stacks.items[key.stack].frames[0]].function, thread->tid,
                                      profile_process(profile, thread->process)->host };
                        Lane *known = array_find_or_push(&grid->lanes, &lanes, &lane, lane);

                        known->comm = thread->comm;
                        key.thread = (uint32_t) (known - grid->lanes.items);
                }
                array_find_or_push(&grid->cells, &cells, &key, (Cell){ key })->value += sample->value;
        }
}

static void write_cells(JsonWriter *json, const Grid *grid) {
        unsigned inline_depth = EXCHANGE(json->inline_depth, 2);

        JSON_ARRAY(json_key(json, "cells"))
                ARRAY_FOREACH(cell, &grid->cells) {
                        json_uint(json, cell->key.stack);
                        json_uint(json, cell->key.step);
                        json_uint(json, cell->key.thread);
                        json_uint(json, cell->value);
                }
        json->inline_depth = inline_depth;
}

void html_write_sides(JsonWriter *json, const Dump sides[SIDES], const FlatStacks *flat) {
        _cleanup_(grid_deinit) Grid grid = {};

        for (Side side = 0; side < SIDES; side++)
                grid_fill(&grid, &sides[side], flat, side, false);
        write_cells(json, &grid);
}

void html_write_timeline(JsonWriter *json, const Dump *side, const FlatStacks *flat) {
        const Profile *profile = side->profile;
        time_t start = (time_t) (profile->start_ns / NS_PER_SEC);
        uint64_t start_ns = (uint64_t) start * NS_PER_SEC;
        _cleanup_(grid_deinit) Grid grid = {};

        for (size_t max_steps = STEPS_MAX;; max_steps = MIN(max_steps, grid.steps.n) / 2) {
                grid_deinit(&grid);
                grid.steps = time_steps_of(profile, side->event, max_steps ?: 1);
                grid_fill(&grid, side, flat, AFTER, profile->detail & DETAIL_TIME && max_steps > 0);
                if (grid.cells.n <= flat->stacks.n + EXTRA_CELLS_MAX || max_steps == 0)
                        break;
        }

        json_uint(json_key(json, "start"), (uint64_t) start);
        json_double(json_key(json, "utc_offset"), (double) localtime_r(&start, &(struct tm){})->tm_gmtoff);
        JSON_ARRAY(json_key(json, "steps"))
                ARRAY_FOREACH(step, &grid.steps)
                        JSON_ARRAY(json) {
                                json_seconds(json, step->start_ns - start_ns);
                                json_seconds(json, step->end_ns - start_ns);
                                json_seconds(json, step->covered_ns);
                        }
        JSON_ARRAY(json_key(json, "threads"))
                ARRAY_FOREACH(lane, &grid.lanes)
                        JSON_ARRAY(json) {
                                json_uint(json, lane->program);
                                json_uint(json, lane->tid);
                                json_printable(json, profile_string(profile, lane->comm));
                        }
        html_write_marks(json, side, start_ns, STEPS_MAX);
        write_cells(json, &grid);
}
