#include "client/analysis/lifetime.h"

/* An exec or a new title makes a new row, and only the last can have the end. */
static Table find_ends(const Profile *profile) {
        Table ends = TABLE_INIT(uint64_t[2], uint64_t);

        for (ProcessId id = 1; id < profile_end(profile, ROW_PROCESS); id++) {
                const Process *process = profile_process(profile, id);
                uint64_t *end_ns = table_put(&ends, (uint64_t[]){ process->pid, process->start_ns });

                *end_ns = MAX(*end_ns, process->end_ns);
        }
        return ends;
}

static void life_include(TimeRange *life, Table *ends, const Process *process) {
        const uint64_t *end_ns = table_put(ends, (uint64_t[]){ process->pid, process->start_ns });

        life->since_ns = MIN(life->since_ns, process->start_ns);
        life->until_ns = MAX(life->until_ns, *end_ns ?: UINT64_MAX);
}

TimeRange lifetime_find(const Profile *profile, const Query *query) {
        if (profile->spans.n != 1 ||
            query->terms[FILTER_PID].n + query->terms[FILTER_TID].n + query->terms[FILTER_TREE].n == 0)
                return (TimeRange){};

        _cleanup_(table_deinit) Table ends = find_ends(profile);
        TimeRange life = { UINT64_MAX, 0 };

        ARRAY_FOREACH(sample, &profile->samples)
                life_include(&life, &ends, profile_thread_process(profile, sample->thread));
        /* The root of a tree may only have waited. */
        for (ProcessId id = 1; id < profile_end(profile, ROW_PROCESS); id++)
                ARRAY_FOREACH(root, &query->terms[FILTER_TREE])
                        if (root->number == profile_process(profile, id)->pid)
                                life_include(&life, &ends, profile_process(profile, id));

        life = (TimeRange){ MAX(life.since_ns, profile->start_ns), MIN(life.until_ns, profile->end_ns) };
        return life.since_ns < life.until_ns && life.until_ns - life.since_ns < profile->spans.items->covered_ns
                       ? life
                       : (TimeRange){};
}

void lifetime_trim(Profile *profile, TimeRange lifetime) {
        Span *span = profile->spans.items;

        span->start_ns = profile->start_ns = lifetime.since_ns;
        span->end_ns = profile->end_ns = lifetime.until_ns;
        span->covered_ns = lifetime.until_ns - lifetime.since_ns;
}
