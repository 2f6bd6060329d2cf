#include "client/timeline.h"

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
