#include "client/analysis/timeline.h"

#include "client/analysis/cost.h"
#include "proto/model/memory-events.h"

#define SAME_INSTANT_MAX 100

int timeline_check(const Profile *profile, Error *error) {
        if (profile_end(profile, ROW_EVENT) > 1 &&
            (event_is_heap(profile, 1) || memory_event_of(profile, 1) < MEMORY_EVENTS))
                return error_set(
                        error, ENODATA, "unsupported",
                        "a profile of memory or a heap holds totals of bytes, and no single samples; use 'cpuprof report'");
        ARRAY_FOREACH(sample, &profile->samples)
                if (sample->count > SAME_INSTANT_MAX)
                        return error_set(error, EBADMSG, "bad-profile",
                                         "the profile is damaged: over %d samples claim the same nanosecond",
                                         SAME_INSTANT_MAX);
        return 0;
}

static int compare_times(const void *left, const void *right) {
        const Sample *a = *(const Sample *const *) left, *b = *(const Sample *const *) right;

        return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a, b);
}

Timeline timeline_of(const Profile *profile) {
        Timeline timeline = {};

        ARRAY_FOREACH(sample, &profile->samples)
                array_push(&timeline, sample);
        array_sort(&timeline, compare_times);
        return timeline;
}
