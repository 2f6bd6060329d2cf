#include "daemon/keep/timeline.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"

/* The owner of the losses that are the whole machine's. No user has this ID. */
#define NOBODY UINT32_MAX
/* When a timeline catches up with more time than this, the rest is one segment. */
#define CATCH_UP_MAX_NS (3600 * NS_PER_SEC)
/* In one part. The forks of further processes count for an ancestor, or for no process. */
#define FORKING_PROCESSES_MAX 32

void timelines_deinit(Timelines *shared) {
        store_deinit(&shared->store);
        pool_deinit(&shared->cpu_lists);
        pool_deinit(&shared->cgroups);
        array_deinit(&shared->all);
}

void timelines_set_figures(Timelines *shared, const Span *span) {
        uint64_t figures[SPAN_FIGURES];

        if (span->end_ns <= span->start_ns)
                return;
        memcpy(figures, (const char *) span + offsetof(Span, load_ns), sizeof(figures));
        for (size_t i = 0; i < SPAN_FIGURES; i++)
                shared->rates.of[i] = (double) figures[i] / (double) (span->end_ns - span->start_ns);
        ARRAY_FOREACH(timeline, &shared->all) {
                const Segments *segments = &(*timeline)->segments;

                for (size_t i = segments->n; i-- > 0 && segments->items[i].end_ns > span->start_ns;)
                        segments->items[i].rates = shared->rates;
        }
}

static void part_unref(Part *part) {
        if (--part->refs > 0)
                return;
        array_deinit(&part->entries);
        array_deinit(&part->payloads);
        array_deinit(&part->losses);
        array_deinit(&part->processes);
        free(part);
}

void segment_release(Segment *segment) {
        ARRAY_FOREACH(part, &segment->parts)
                part_unref(*part);
        array_deinit(&segment->parts);
}

static Part *part_new(uint32_t uid, uint32_t owner, bool is_shed) {
        return memory_copy(&(Part){ .refs = 1, .uid = uid, .owner = owner, .is_shed = is_shed }, sizeof(Part));
}

static ssize_t entry_bytes(const Timeline *timeline) {
        return (ssize_t) (sizeof(Entry) + timeline->format->payload_bytes);
}

/* Takes or drops the references that an entry holds. */
static void entry_hold(const Timeline *timeline, const Part *part, size_t i, void (*change)(Store *, ThreadStack)) {
        change(&timeline->shared->store, entry_stack(&part->entries.items[i]));
        for (size_t j = 0; j < timeline->format->n_stacks; j++)
                change(&timeline->shared->store,
                       ((const ThreadStack *) (part->payloads.items + i * timeline->format->payload_bytes))[j]);
}

/* The part is leaving its timeline. A snapshot that shares it has its own view of the store. */
static void part_refund(Timeline *timeline, const Part *part) {
        ssize_t n = (ssize_t) part->entries.n;

        for (size_t i = 0; i < part->entries.n; i++)
                entry_hold(timeline, part, i, store_unref);
        store_charge(&timeline->shared->store, part->uid, -n * entry_bytes(timeline), -n);
        ARRAY_FOREACH(entry, &part->processes) {
                store_unref_item(&timeline->shared->store, ITEM_PROCESS, entry->process);
                pool_unref(&timeline->shared->cgroups, entry->cgroup);
        }
        timeline->weight_bytes -= part->weight_bytes;
}

void timeline_init(Timeline *timeline, Timelines *shared, const EntryFormat *format, uint64_t start_ns) {
        *timeline = (Timeline){ shared, format, start_ns, start_ns };
        array_push(&shared->all, timeline);
}

void timeline_deinit(Timeline *timeline) {
        Timelines *shared = timeline->shared;

        if (!shared)
                return;
        timeline_trim(timeline, UINT64_MAX);
        pool_unref(&shared->cpu_lists, timeline->cpus);
        array_deinit(&timeline->segments);
        array_remove_value(&shared->all, timeline);
        *timeline = (Timeline){};
}

void timeline_set_cpus(Timeline *timeline, const CpuList *cpus) {
        Pool *lists = &timeline->shared->cpu_lists;

        pool_unref(lists, EXCHANGE(timeline->cpus, pool_add(lists, cpus->items, cpus->n * array_item_size(cpus))));
}

static uint64_t next_second(const Timeline *timeline, uint64_t time_ns) {
        return time_ns + NS_PER_SEC - (time_ns + timeline->shared->unix_offset_ns) % NS_PER_SEC;
}

void timeline_advance(Timeline *timeline, uint64_t end_ns) {
        while (timeline->end_ns < end_ns) {
                Segment *last = array_last(&timeline->segments);

                if (!last || last->end_ns != timeline->end_ns || last->cpus != timeline->cpus ||
                    last->end_ns >= next_second(timeline, last->start_ns)) {
                        array_push(&timeline->segments,
                                   (Segment){ timeline->end_ns, 0, timeline->cpus, timeline->shared->rates });
                        last = &timeline->segments.items[timeline->segments.n - 1];
                        pool_ref(&timeline->shared->cpu_lists, last->cpus);
                        timeline->weight_bytes += sizeof(Segment);
                }
                timeline->end_ns = last->end_ns =
                        CLAMP(next_second(timeline, last->start_ns), end_ns - MIN(end_ns, CATCH_UP_MAX_NS), end_ns);
        }
}

void timeline_add_segment(Timeline *timeline, Range range) {
        array_push(&timeline->segments, (Segment){ range.start_ns, range.end_ns });
        timeline->weight_bytes += sizeof(Segment);
        timeline->end_ns = range.end_ns;
}

static void segment_refund(Timeline *timeline, Segment *segment) {
        ARRAY_FOREACH(part, &segment->parts)
                part_refund(timeline, *part);
        segment_release(segment);
        pool_unref(&timeline->shared->cpu_lists, segment->cpus);
        timeline->weight_bytes -= sizeof(Segment);
}

void timeline_retract(Timeline *timeline, uint64_t end_ns) {
        for (Segment *last; (last = array_last(&timeline->segments)) && last->start_ns >= end_ns;
             timeline->segments.n--)
                segment_refund(timeline, last);
        timeline->end_ns = MIN(timeline->end_ns, end_ns);
}

void timeline_trim(Timeline *timeline, uint64_t start_ns) {
        size_t n = 0;

        for (; n < timeline->segments.n && timeline->segments.items[n].end_ns <= start_ns; n++)
                segment_refund(timeline, &timeline->segments.items[n]);
        array_remove(&timeline->segments, 0, n);
        timeline->start_ns = MAX(timeline->start_ns, start_ns);
        timeline->end_ns = MAX(timeline->end_ns, start_ns);
}

static Segment *timeline_find(const Timeline *timeline, uint64_t time_ns, uint32_t *ret_offset_ns) {
        Segment *segments = timeline->segments.items;
        size_t i = timeline->segments.n;

        if (i-- == 0 || time_ns < timeline->start_ns)
                return NULL;
        while (i > 0 && time_ns < segments[i - 1].end_ns / 2 + segments[i].start_ns / 2)
                i--;

        uint64_t offset_ns = CLAMP(time_ns, segments[i].start_ns, segments[i].end_ns - 1) - segments[i].start_ns;
        *ret_offset_ns = (uint32_t) MIN(offset_ns, (uint64_t) UINT32_MAX);
        return &segments[i];
}

/* The owner's part that can still grow. */
static Part *segment_open_part(Segment *segment, uint32_t uid, uint32_t owner) {
        bool is_shed = false;

        for (size_t i = segment->parts.n; i-- > 0;) {
                Part *part = segment->parts.items[i];

                if (part->uid == uid && part->owner == owner && part->refs == 1)
                        return part;
                is_shed |= part->uid == uid && part->owner == owner && part->is_shed;
        }
        array_push(&segment->parts, part_new(uid, owner, is_shed));
        return segment->parts.items[segment->parts.n - 1];
}

/* Like losses from `joins_ns` into the segment on are summed. A subscriber may have been told of earlier ones. */
static void part_add_loss(Part *part, LossEntry loss, uint64_t joins_ns) {
        for (size_t i = part->losses.n; i-- > 0 && part->losses.items[i].offset_ns >= joins_ns;) {
                LossEntry *sum = &part->losses.items[i];

                if (sum->cpu == loss.cpu && sum->cause == loss.cause && sum->event == loss.event) {
                        sum->count += loss.count;
                        return;
                }
        }
        array_push(&part->losses, loss);
}

static uint64_t segment_offset(const Segment *segment, uint64_t time_ns) {
        return time_ns - MIN(time_ns, segment->start_ns);
}

static LossEntry entry_as_loss(const Entry *entry) {
        return (LossEntry){ entry->offset_ns, entry->cpu, LOSS_MEMORY, entry->event, 1 };
}

/* A subscriber has had the samples before `sealed_ns`, and is to hear of the loss of the rest. */
static void part_shed(Timeline *timeline, const Segment *segment, Part **slot) {
        Part *part = EXCHANGE(*slot, part_new((*slot)->uid, (*slot)->owner, true));
        uint64_t bounds_ns[] = { segment_offset(segment, timeline->start_ns),
                                 segment_offset(segment, MAX(timeline->start_ns, timeline->sealed_ns)), UINT64_MAX };

        for (size_t i = 0; i + 1 < ELEMENTSOF(bounds_ns); i++)
                ARRAY_FOREACH(entry, &part->entries)
                        if (entry->offset_ns >= bounds_ns[i] && entry->offset_ns < bounds_ns[i + 1])
                                part_add_loss(*slot, entry_as_loss(entry), bounds_ns[i]);
        part_refund(timeline, part);
        part_unref(part);
}

static Part **segment_find_entries(const Segment *segment, uint32_t uid) {
        ARRAY_FOREACH(part, &segment->parts)
                if ((*part)->uid == uid && (*part)->entries.n > 0)
                        return part;
        return NULL;
}

static void timelines_shed_oldest(Timelines *shared, uint32_t uid) {
        Timeline *holder = NULL;
        const Segment *oldest = NULL;

        ARRAY_FOREACH(timeline, &shared->all)
                ARRAY_FOREACH(segment, &(*timeline)->segments) {
                        if (oldest && segment->start_ns >= oldest->start_ns)
                                break;
                        if (segment_find_entries(segment, uid))
                                holder = *timeline, oldest = segment;
                }
        if (oldest)
                part_shed(holder, oldest, segment_find_entries(oldest, uid));
}

/* The user who has to give up samples, or NULL. One who holds even more but has none to give up, as with many living
 * processes, counts as holding no more than that user. */
static const uint32_t *store_find_excess(const Store *store, uint64_t max_bytes) {
        const MemoryUsage *largest = NULL;
        size_t total_bytes = 0;

        if (store->size_bytes <= max_bytes)
                return NULL;
        TABLE_FOREACH(MemoryUsage, usage, &store->usage)
                if (usage->n_entries > 0 && (!largest || usage->size_bytes > largest->size_bytes))
                        largest = usage;
        TABLE_FOREACH(MemoryUsage, usage, &store->usage)
                total_bytes += largest ? MIN(usage->size_bytes, largest->size_bytes) : 0;
        return total_bytes > max_bytes ? table_key(&store->usage, largest) : NULL;
}

static size_t new_stack_bytes(const Store *store, ItemKind kind, StackRef id) {
        return pool_refs(&store->items[kind], id) == 1 ? pool_size(&store->items[kind], id) : 0;
}

void timeline_add(Timeline *timeline, unsigned event, const Observation *observation, const void *payload) {
        Store *store = &timeline->shared->store;
        ThreadStack stack = observation->stack;
        Entry entry = { 0,
                        stack.thread,
                        stack.kernel_stack,
                        stack.user_stack,
                        (uint16_t) observation->cpu,
                        (uint8_t) stack.cut,
                        (uint8_t) event };
        Segment *segment = timeline_find(timeline, observation->time_ns, &entry.offset_ns);

        if (!segment)
                return;

        StoredProcess process = stored_thread_process(store->items, stack.thread);
        Part *part = segment_open_part(segment, process.uid, process.owner);
        if (part->is_shed)
                return part_add_loss(part, entry_as_loss(&entry), segment_offset(segment, timeline->sealed_ns));

        size_t weight_bytes = (size_t) entry_bytes(timeline) +
                              new_stack_bytes(store, ITEM_USER_STACK, stack.user_stack) +
                              new_stack_bytes(store, ITEM_KERNEL_STACK, stack.kernel_stack);
        part->weight_bytes += weight_bytes;
        timeline->weight_bytes += weight_bytes;
        array_push(&part->entries, entry);
        if (payload)
                array_append(&part->payloads, payload, timeline->format->payload_bytes);
        entry_hold(timeline, part, part->entries.n - 1, store_ref);
        store_charge(store, part->uid, entry_bytes(timeline), 1);

        for (const uint32_t *uid; (uid = store_find_excess(store, timeline->shared->max_bytes));)
                timelines_shed_oldest(timeline->shared, *uid);
}

void timeline_add_loss(Timeline *timeline, uint64_t time_ns, LossEntry loss) {
        Segment *segment = loss.count > 0 ? timeline_find(timeline, time_ns, &loss.offset_ns) : NULL;

        if (segment)
                part_add_loss(segment_open_part(segment, NOBODY, NOBODY), loss,
                              segment_offset(segment, timeline->sealed_ns));
}

/* The process's entry for forks that no snapshot has had yet. */
static ProcessEntry *part_find_forks(const Part *part, ProcessRef process, uint64_t joins_ns) {
        ARRAY_FOREACH(entry, &part->processes)
                if (entry->process == process && !entry->cgroup && entry->offset_ns >= joins_ns)
                        return entry;
        return NULL;
}

void timeline_add_process(Timeline *timeline, uint64_t time_ns, ProcessEntry entry, const char *cgroup) {
        Store *store = &timeline->shared->store;
        Segment *segment = timeline_find(timeline, MAX(time_ns, timeline->sealed_ns), &entry.offset_ns);

        if (!segment)
                return;

        StoredProcess process = stored_process(store->items, entry.process);
        Part *part = segment_open_part(segment, process.uid, process.owner);
        uint64_t joins_ns = segment_offset(segment, timeline->sealed_ns);
        ProcessEntry *sum = NULL;

        if (part->is_shed)
                return;
        while (!cgroup && !(sum = part_find_forks(part, entry.process, joins_ns)) && entry.process &&
               part->processes.n >= FORKING_PROCESSES_MAX)
                entry.process = stored_process(store->items, entry.process).parent;
        if (sum) {
                sum->forks += entry.forks;
                return;
        }
        entry.offset_ns = (uint32_t) MAX((uint64_t) entry.offset_ns, joins_ns);
        entry.cgroup = cgroup ? pool_add(&timeline->shared->cgroups, cgroup, strlen(cgroup)) : 0;
        pool_ref(&store->items[ITEM_PROCESS], entry.process);
        array_push(&part->processes, entry);
}
