/* A range of a timeline, as it is now, for a worker to make a profile from. It shares the sealed parts and the store's
 * items, and copies only their indexes. It is made and freed on the event loop. */
#pragma once

#include "daemon/broker/place-export.h"
#include "daemon/keep/access.h"
#include "daemon/keep/timeline.h"

typedef struct SnapshotEvent {
        EventId id;       /* in the header; 0 leaves its entries out */
        uint64_t tick_ns; /* for a clock on the segments' CPUs: the ticks that brought no sample are idle */
} SnapshotEvent;

typedef struct Snapshot {
        Timelines *shared; /* not for the worker */
        const EntryFormat *format;
        Range range;
        uint64_t unix_offset_ns;
        bool is_brief;
        bool is_one_span;    /* whatever step the query has */
        bool omits_cmdlines; /* and titles */
        Profile *header;     /* the host, the events, and the warnings that the instrument adds */
        SnapshotEvent events[TIMELINE_EVENTS_MAX];
        Segments segments;

        Pool items[ITEM_KINDS], kernel_symbols, cpu_lists, cgroups;
        PlaceNames *places;
} Snapshot;

/* The part of the query's range that the window's length and the timeline cover at `now_ns`. */
Range timeline_select(const Timeline *timeline, const Query *query, uint64_t now_ns);

/* A brief one takes about a millisecond to export, as does a viewer's second of a small machine. It copies nothing, so
 * it must be exported at once, on the event loop. */
Snapshot *snapshot_take(Timeline *timeline, Range range, bool may_be_brief);

static inline Snapshot *snapshot_new(Timeline *timeline, Range range) {
        return snapshot_take(timeline, range, false);
}

void snapshot_free(Snapshot *snapshot);
DEFINE_CLEANUP(Snapshot *, snapshot_free)

/* Describes the entries of one event. `event` has its numbers. */
void snapshot_set_event(Snapshot *snapshot, unsigned index, const char *name, const char *unit, Event event,
                        uint64_t tick_ns);
/* Adds the samples that another timeline of the same format has, at the end of the range. */
void snapshot_append(Snapshot *snapshot, const Timeline *timeline);

/* What the query selects from the parts that the caller may see, in one pass. The query's range is not looked at. */
Profile *snapshot_export(const Snapshot *snapshot, const Access *access, const Query *query);
