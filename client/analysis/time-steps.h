/* A profile's time, cut into a limited number of steps for a chart. */
#pragma once

#include "proto/model/profile.h"

typedef struct TimeStep {
        uint64_t start_ns, end_ns;
        uint64_t covered_ns; /* the time really sampled; of several hosts, the longest */
} TimeStep;

/* Oldest first. Where there are none, nothing was sampled. */
typedef ARRAY(TimeStep) TimeSteps;

/* Steps of a round length where the event's samples have their own times; else, or for event 0, runs of the profile's
 * spans. There is at least one, and at most two more than `max_steps`. The caller frees the array. */
TimeSteps time_steps_of(const Profile *profile, EventId event, size_t max_steps);
/* The position of the last step that does not start after this time, or else 0. */
size_t time_steps_find(const TimeSteps *steps, uint64_t time_ns);
