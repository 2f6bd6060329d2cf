/* Sizes over time. Each reading is a segment of a timeline, from the reading before it: its gauges hold at the end, and
 * its growth came in between. */
#pragma once

#include "daemon/instruments/memory/touches.h"
#include "daemon/keep/snapshot.h"

typedef struct Readings {
        Timeline timeline;
        uint64_t began_ns;       /* a process that is older has not grown by what it had when it was first seen */
        uint64_t kept_ns;        /* a segment after this is replaced by the next reading */
        Table trends;            /* a PID → its size at the last reading that was kept */
        uint64_t lost[LOSS_MAX]; /* stacks and listings, since then */
} Readings;

/* It must not move. */
void readings_init(Readings *readings, Timelines *timelines, uint64_t now_ns);
void readings_deinit(Readings *readings);

/* One that is not kept only serves until the next. It is always kept if it ends a slice of history. */
void readings_add(Readings *readings, const Touches *touches, const Listing *listing, bool keep, bool is_whole);
/* Frees the segments that end by this time. */
void readings_trim(Readings *readings, uint64_t start_ns);

/* The query's range, widened to whole readings. */
Range readings_select(const Readings *readings, const Query *query, uint64_t now_ns);
Snapshot *readings_snapshot(Readings *readings, Range range);

Kill readings_describe_kill(const Readings *readings, const struct record_size *victim);
