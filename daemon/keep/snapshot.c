#include "daemon/keep/snapshot.h"

#include <sys/utsname.h>

#include "proto/base/memory.h"

/* Of the stacks of its entries, each of which counts for some more. */
#define SMALL_MAX_BYTES (128 * KIB)
#define SMALL_ENTRY_BYTES 128
#define SMALL_MAX_SEGMENTS 3

static uint64_t boot_time(const Timeline *timeline, uint64_t unix_ns) {
        return (uint64_t) MAX((int64_t) (unix_ns - timeline->shared->unix_offset_ns), INT64_C(0));
}

Range timeline_select(const Timeline *timeline, const Query *query, uint64_t now_ns) {
        uint64_t end_ns = query->until_ns ? MIN(boot_time(timeline, query->until_ns), now_ns) : now_ns;
        uint64_t start_ns = MAX(timeline->start_ns, boot_time(timeline, query->since_ns));

        start_ns = MAX(start_ns, now_ns - MIN(now_ns, timeline->shared->window_ns));
        if (query->last_ns)
                start_ns = MAX(start_ns, end_ns - MIN(end_ns, query->last_ns));
        return (Range){ MIN(start_ns, end_ns), end_ns };
}

static void segment_share_parts(Segment *to, const Segment *from) {
        ARRAY_FOREACH(part, &from->parts) {
                (*part)->refs++;
                array_push(&to->parts, *part);
        }
}

static void snapshot_each_pool(Snapshot *snapshot, void (*apply)(Pool *own, Pool *shared)) {
        for (ItemKind kind = 0; kind < ITEM_KINDS; kind++)
                apply(&snapshot->items[kind], &snapshot->shared->store.items[kind]);
        apply(&snapshot->kernel_symbols, &snapshot->shared->store.kernel.symbols);
        apply(&snapshot->cpu_lists, &snapshot->shared->cpu_lists);
        apply(&snapshot->cgroups, &snapshot->shared->cgroups);
}

static void pool_borrow(Pool *own, Pool *shared) {
        *own = *shared;
}

static bool segments_are_small(const Segments *segments, const Pool *user_stacks) {
        size_t size_bytes = 0;

        ARRAY_FOREACH(segment, segments)
                ARRAY_FOREACH(part, &segment->parts)
                        ARRAY_FOREACH(entry, &(*part)->entries)
                                if ((size_bytes += SMALL_ENTRY_BYTES + pool_size(user_stacks, entry->user_stack)) >
                                    SMALL_MAX_BYTES)
                                        return false;
        return segments->n <= SMALL_MAX_SEGMENTS;
}

Snapshot *snapshot_take(Timeline *timeline, Range range, bool may_be_brief) {
        Snapshot *snapshot = memory_new(Snapshot, 1);
        Timelines *shared = timeline->shared;
        struct utsname names = {};

        *snapshot = (Snapshot){ shared, timeline->format, range, shared->unix_offset_ns, .header = profile_new(0) };
        uname(&names);
        snapshot->header->host = profile_add_string(snapshot->header, names.nodename);
        timeline->sealed_ns = MAX(timeline->sealed_ns, range.end_ns);

        ARRAY_FOREACH(segment, &timeline->segments)
                if (range.start_ns < range.end_ns && segment->end_ns > range.start_ns &&
                    (segment->start_ns < range.end_ns || timeline->format->has_durations)) {
                        Segment copy = { segment->start_ns, segment->end_ns, segment->cpus, segment->rates };

                        segment_share_parts(&copy, segment);
                        array_push(&snapshot->segments, copy);
                }

        snapshot->is_brief =
                may_be_brief && segments_are_small(&snapshot->segments, &shared->store.items[ITEM_USER_STACK]);
        snapshot_each_pool(snapshot, snapshot->is_brief ? pool_borrow : pool_snapshot_init);
        snapshot->places = shared->store.resolver ? place_names_new(shared->store.resolver, snapshot->is_brief) : NULL;
        return snapshot;
}

void snapshot_free(Snapshot *snapshot) {
        if (!snapshot)
                return;

        place_names_free(snapshot->places);
        if (!snapshot->is_brief)
                snapshot_each_pool(snapshot, pool_snapshot_deinit);
        ARRAY_FOREACH(segment, &snapshot->segments)
                segment_release(segment);
        array_deinit(&snapshot->segments);
        profile_free(snapshot->header);
        free(snapshot);
}

void snapshot_set_event(Snapshot *snapshot, unsigned index, const char *name, const char *unit, Event event,
                        uint64_t tick_ns) {
        event.name = profile_add_string(snapshot->header, name);
        event.unit = profile_add_string(snapshot->header, unit);
        snapshot->events[index] = (SnapshotEvent){ profile_add_row(snapshot->header, ROW_EVENT, &event), tick_ns };
}

/* A segment of no length, so that no time is covered twice. */
void snapshot_append(Snapshot *snapshot, const Timeline *timeline) {
        Segment copy = { snapshot->range.end_ns, snapshot->range.end_ns };

        if (snapshot->range.start_ns == snapshot->range.end_ns)
                return;
        ARRAY_FOREACH(segment, &timeline->segments)
                segment_share_parts(&copy, segment);
        array_push(&snapshot->segments, copy);
}
