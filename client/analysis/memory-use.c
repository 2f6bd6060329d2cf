#include "client/analysis/memory-use.h"

#include "proto/base/clock.h"
#include "proto/base/search.h"

/* History gives small processes no PID, and then tells them apart by their row. */
typedef struct UseKey {
        uint64_t time_ns, start_ns;
        uint32_t pid, row;
        uint64_t host;
} UseKey;

static int compare_times(const void *a, const void *b) {
        return COMPARE(*(const uint64_t *) a, *(const uint64_t *) b);
}

static int compare_uses(const void *left, const void *right) {
        const MemoryUse *a = left, *b = right;

        return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(memory_use_rss(b), memory_use_rss(a)) ?: COMPARE(a->process, b->process);
}

static void use_add(MemoryUse *use, MemoryEvent event, ProcessId process, const Sample *sample) {
        use->bytes[event] =
                event == MEMORY_LIMIT ? MAX(use->bytes[event], sample->max_value) : use->bytes[event] + sample->value;
        if (event == MEMORY_TOUCHED && !sample->user_stack)
                use->unattributed_bytes += sample->value;
        /* Its last row is the one that has its sizes. */
        if (event < MEMORY_LIMIT && event != MEMORY_TOUCHED)
                use->process = process;
}

/* Each run of the daemon turns a start into Unix time by its own reading of the clocks, so they differ a little. */
static uint64_t usual_start_ns(Table *starts, const Process *process) {
        uint64_t *known_ns = table_put(starts, (uint32_t[]){ process->pid, process->host });

        if (MAX(*known_ns, process->start_ns) - MIN(*known_ns, process->start_ns) > NS_PER_SEC)
                *known_ns = process->start_ns;
        return *known_ns;
}

MemoryUses memory_uses(const Profile *profile, bool by_span) {
        _cleanup_(table_deinit) Table positions = TABLE_INIT(UseKey, uint32_t);
        _cleanup_(table_deinit) Table process_starts = TABLE_INIT(uint32_t[2], uint64_t);
        _cleanup_(array_cleanup) ARRAY(uint64_t) starts = {};
        _cleanup_(array_cleanup) MemoryUses all = {};
        MemoryUses living = {};

        ARRAY_FOREACH(span, &profile->spans)
                if (by_span)
                        array_push(&starts, span->start_ns);
        array_sort(&starts, compare_times);

        ARRAY_FOREACH(sample, &profile->samples) {
                MemoryEvent event = memory_event_of(profile, sample->event);
                ProcessId id = profile_thread(profile, sample->thread)->process;
                const Process *process = profile_process(profile, id);
                size_t n_begun = COUNT_WHILE(i, starts.n, starts.items[i] <= sample->time_ns);
                UseKey key = { n_begun > 0 ? starts.items[n_begun - 1] : 0, usual_start_ns(&process_starts, process),
                               process->pid, process->pid ? 0 : id, process->host };

                if (event < MEMORY_KILLED)
                        use_add(array_find_or_push(&all, &positions, &key, (MemoryUse){ .time_ns = key.time_ns }),
                                event, id, sample);
        }
        ARRAY_FOREACH(use, &all)
                if (use->process)
                        array_push(&living, *use);
        array_sort(&living, compare_uses);
        return living;
}

static int compare_victims(const void *left, const void *right) {
        const Victim *a = left, *b = right;

        return COMPARE(b->kill->time_ns, a->kill->time_ns) ?: COMPARE(a->id, b->id);
}

Victims memory_victims(const Profile *profile) {
        _cleanup_(table_deinit) Table positions = TABLE_INIT(KillId, uint32_t);
        Victims victims = {};

        ARRAY_FOREACH(sample, &profile->samples) {
                if (!sample->kill)
                        continue;

                Victim *victim = array_find_or_push(&victims, &positions, &sample->kill,
                                                    (Victim){ profile_kill(profile, sample->kill), sample->kill,
                                                              profile_thread(profile, sample->thread)->process });
                if (sample->user_stack && (!victim->largest || sample->value > victim->largest->value))
                        victim->largest = sample;
        }
        array_sort(&victims, compare_victims);
        return victims;
}
