/* A profile's range as steps of time, in which to find the stretch where a figure was at its worst. A mean over the
 * whole range would hide a load that began ten seconds ago. */
#pragma once

#include "proto/model/profile.h"

typedef ARRAY(Span) Steps; /* oldest first */

/* A series is an amount for each step, such as CPU time. Its rate is that amount for each nanosecond sampled. */
typedef double *Series;

/* All zeroes is none. */
typedef struct Stretch {
        size_t first, end; /* positions of steps */
        uint64_t start_ns, end_ns, covered_ns;
} Stretch;

Steps steps_of(const Profile *profile);
/* The position of the step that holds this time. There must be a step. */
size_t steps_find(const Steps *steps, uint64_t time_ns);
Stretch steps_stretch(const Steps *steps, size_t first, size_t end);
/* Where the rate exceeds `threshold` by the most in all; none if that is too short to be more than a blip. */
Stretch steps_worst(const Steps *steps, const double *series, double threshold);

/* These are allocated. The second has a field of the spans. */
Series series_new(const Steps *steps);
Series series_of_figure(const Steps *steps, size_t offset);
double series_rate(const double *series, Stretch stretch);

static inline bool stretch_holds(Stretch stretch, uint64_t time_ns) {
        return time_ns >= stretch.start_ns && time_ns < stretch.end_ns;
}
