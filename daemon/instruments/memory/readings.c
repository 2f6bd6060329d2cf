#include "daemon/instruments/memory/readings.h"

#include "daemon/keep/export.h"
#include "daemon/keep/history/catalog.h"
#include "proto/base/clock.h"

/* A rise is over when it has brought no new high for this long. */
#define RISE_PAUSE_MAX_NS (300 * NS_PER_SEC)

typedef struct Mark {
        uint64_t bytes, time_ns;
} Mark;

typedef struct Trend {
        uint64_t start_ns; /* of the process */
        Mark last, low, high;
        ThreadRef thread; /* at `last`, and held; 0 before the first reading */
        uint32_t exec_id;
} Trend;

_Static_assert(MEMORY_KILLED <= TIMELINE_EVENTS_MAX, "all events before this are in the timeline");

static bool export_bytes(Export *export, Range range, const void *payload, Sample *sample) {
        Estimate estimate;

        memcpy(&estimate, payload, sizeof(estimate));
        if (memory_event_of(export->profile, sample->event) == MEMORY_LIMIT)
                sample->max_value = sample->value = estimate.bytes;
        else
                estimate_export(estimate, sample);
        return true;
}

void readings_init(Readings *readings, Timelines *timelines, uint64_t now_ns) {
        static const EntryFormat format = { sizeof(Estimate), .export = export_bytes, .has_readings = true };

        *readings = (Readings){ .began_ns = now_ns, .kept_ns = now_ns, .trends = TABLE_INIT(uint32_t, Trend) };
        timeline_init(&readings->timeline, timelines, &format, now_ns);
}

void readings_deinit(Readings *readings) {
        TABLE_FOREACH(Trend, trend, &readings->trends)
                store_unref(&readings->timeline.shared->store, (ThreadStack){ trend->thread });
        timeline_deinit(&readings->timeline);
        table_deinit(&readings->trends);
}

static uint64_t total_bytes(const struct record_size *size) {
        return size->bytes[SIZE_OF_ANON] + size->bytes[SIZE_OF_FILE] + size->bytes[SIZE_OF_SHMEM] +
               size->bytes[SIZE_OF_SWAP];
}

static Trend find_trend(const Readings *readings, const struct record_size *size) {
        const struct record_task *task = &size->head.task;
        const Trend *known = table_get(&readings->trends, &task->pid);
        Mark first = task->start_ns >= readings->began_ns ? (Mark){ 0, task->start_ns }
                                                          : (Mark){ total_bytes(size), size->head.note.header.time_ns };

        return known && known->start_ns == task->start_ns ? *known : (Trend){ task->start_ns, first, first, first };
}

static Trend trend_advance(Trend trend, Mark now) {
        trend.last = now;
        if (now.bytes > trend.high.bytes)
                trend.high = now;
        else if (now.bytes <= trend.low.bytes || now.time_ns > trend.high.time_ns + RISE_PAUSE_MAX_NS)
                trend.low = trend.high = now;
        return trend;
}

static uint64_t reading_start_ns(const Timeline *timeline) {
        return timeline->segments.items[timeline->segments.n - 1].start_ns;
}

static void add_entry(Timeline *timeline, MemoryEvent event, ThreadStack stack, Estimate estimate) {
        if (estimate.bytes > 0)
                timeline_add(timeline, event, &(Observation){ reading_start_ns(timeline), 0, ENTRY_NO_CPU, stack },
                             &estimate);
}

static void add_holding(void *timeline, ThreadStack stack, Estimate estimate) {
        add_entry(timeline, MEMORY_TOUCHED, stack, estimate);
}

static bool has_changed_hands(const Store *store, const Trend *trend, const ProcessSize *size) {
        return trend->thread && (trend->exec_id != size->record.exec_id ||
                                 stored_thread_process(store->items, trend->thread).owner !=
                                         stored_thread_process(store->items, size->thread).owner);
}

static void trend_keep(Readings *readings, Trend trend, const ProcessSize *size) {
        Store *store = &readings->timeline.shared->store;
        Trend *kept = table_put(&readings->trends, &size->record.head.task.pid);

        trend.thread = size->thread;
        trend.exec_id = size->record.exec_id;
        store_ref(store, (ThreadStack){ trend.thread });
        store_unref(store, (ThreadStack){ EXCHANGE(*kept, trend).thread });
}

static void add_size(Readings *readings, const ProcessSize *size, uint64_t time_ns, bool keep) {
        const struct record_size *record = &size->record;
        Trend trend = find_trend(readings, record);
        uint64_t before = trend.last.bytes, now = total_bytes(record);

        /* A new program or owner grows from nothing, as whoever selects or sees only that one lacks the earlier rise.
         */
        if (has_changed_hands(&readings->timeline.shared->store, &trend, size))
                add_entry(&readings->timeline, MEMORY_SHRUNK, (ThreadStack){ trend.thread },
                          (Estimate){ EXCHANGE(before, 0) });

        const uint64_t bytes[MEMORY_KILLED] = {
                [MEMORY_ANON] = record->bytes[SIZE_OF_ANON],   [MEMORY_FILE] = record->bytes[SIZE_OF_FILE],
                [MEMORY_SHMEM] = record->bytes[SIZE_OF_SHMEM], [MEMORY_SWAP] = record->bytes[SIZE_OF_SWAP],
                [MEMORY_LIMIT] = record->limit_bytes,          [MEMORY_GROWN] = now - MIN(now, before),
                [MEMORY_SHRUNK] = before - MIN(now, before),
        };

        for (MemoryEvent event = 0; event < MEMORY_KILLED; event++)
                add_entry(&readings->timeline, event, (ThreadStack){ size->thread }, (Estimate){ bytes[event] });
        if (keep)
                trend_keep(readings, trend_advance(trend, (Mark){ now, time_ns }), size);
}

void readings_add(Readings *readings, const Touches *touches, const Listing *listing, bool keep, bool is_whole) {
        Timeline *timeline = &readings->timeline;
        uint64_t slice_ns = slice_levels[0].length_ns, end_ns = listing->time_ns;
        uint64_t into_slice_ns = (end_ns + timeline->shared->unix_offset_ns) % slice_ns;

        if (end_ns - readings->kept_ns > into_slice_ns)
                end_ns -= into_slice_ns, keep = true;
        timeline_retract(timeline, readings->kept_ns);
        timeline_add_segment(timeline, (Range){ MAX(readings->kept_ns, end_ns - MIN(end_ns, slice_ns)), end_ns });

        ARRAY_FOREACH(size, &listing->sizes)
                add_size(readings, size, listing->time_ns, keep);
        touches_attribute(touches, listing, add_holding, timeline);
        readings->lost[LOSS_BUFFER] += !is_whole;
        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                timeline_add_loss(timeline, reading_start_ns(timeline),
                                  (LossEntry){ .cpu = ENTRY_NO_CPU, .cause = loss, .count = readings->lost[loss] });
        if (!keep)
                return;
        readings->kept_ns = end_ns;
        memset(readings->lost, 0, sizeof(readings->lost));

        /* One that has gone stays for a while, as it may be a victim whose kill is still on its way. */
        TABLE_REMOVE_EACH(Trend, trend, &readings->trends,
                          is_whole && trend->last.time_ns + 2 * slice_ns < listing->time_ns)
                store_unref(&timeline->shared->store, (ThreadStack){ trend->thread });
}

void readings_trim(Readings *readings, uint64_t start_ns) {
        ARRAY_FOREACH(segment, &readings->timeline.segments)
                if (segment->end_ns > start_ns)
                        return timeline_trim(&readings->timeline, segment->start_ns);
}

Range readings_select(const Readings *readings, const Query *query, uint64_t now_ns) {
        const Timeline *timeline = &readings->timeline;
        Range range = timeline_select(timeline, query, now_ns);

        /* The last reading is that of the request, though it began a moment before. */
        if (range.end_ns > timeline->end_ns && query->since_ns <= now_ns + timeline->shared->unix_offset_ns)
                range = (Range){ MIN(range.start_ns, timeline->end_ns - 1), timeline->end_ns };
        ARRAY_FOREACH(segment, &timeline->segments)
                if (range.start_ns < range.end_ns && segment->end_ns > range.start_ns &&
                    segment->start_ns < range.end_ns)
                        range = (Range){ MIN(range.start_ns, segment->start_ns), MAX(range.end_ns, segment->end_ns) };
        return range;
}

Snapshot *readings_snapshot(Readings *readings, Range range) {
        Snapshot *snapshot = snapshot_new(&readings->timeline, range);

        for (MemoryEvent event = 0; event < MEMORY_KILLED; event++)
                snapshot_set_event(snapshot, event, memory_event_name(event), "bytes",
                                   (Event){ .is_gauge = event < MEMORY_GROWN }, 0);
        return snapshot;
}

Kill readings_describe_kill(const Readings *readings, const struct record_size *victim) {
        uint64_t offset_ns = readings->timeline.shared->unix_offset_ns, bytes = total_bytes(victim);
        Mark low = find_trend(readings, victim).low;

        return (Kill){
                .time_ns = victim->head.note.header.time_ns + offset_ns,
                .anon_bytes = victim->bytes[SIZE_OF_ANON],
                .file_bytes = victim->bytes[SIZE_OF_FILE],
                .shmem_bytes = victim->bytes[SIZE_OF_SHMEM],
                .swap_bytes = victim->bytes[SIZE_OF_SWAP],
                .limit_bytes = victim->limit_bytes,
                .growth_bytes = bytes - MIN(bytes, low.bytes),
                .growth_start_ns = low.time_ns + offset_ns,
        };
}
