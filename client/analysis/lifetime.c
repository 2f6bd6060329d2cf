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

bool profile_trim_to_lifetime(Profile *profile) {
        _cleanup_(table_deinit) Table ends = find_ends(profile);
        uint64_t start_ns = UINT64_MAX, end_ns = 0;

        ARRAY_FOREACH(sample, &profile->samples) {
                const Process *process = profile_thread_process(profile, sample->thread);
                const uint64_t *exit_ns = table_put(&ends, (uint64_t[]){ process->pid, process->start_ns });

                start_ns = MIN(start_ns, process->start_ns);
                end_ns = MAX(end_ns, *exit_ns ?: UINT64_MAX);
        }
        start_ns = MAX(start_ns, profile->start_ns);
        end_ns = MIN(end_ns, profile->end_ns);
        if (profile->spans.n != 1 || start_ns >= end_ns || end_ns - start_ns >= profile->spans.items->covered_ns)
                return false;

        profile->spans.items->covered_ns = end_ns - start_ns;
        profile->spans.items->start_ns = profile->start_ns = start_ns;
        profile->spans.items->end_ns = profile->end_ns = end_ns;
        return true;
}
