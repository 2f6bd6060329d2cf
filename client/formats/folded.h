/* Folded stacks: "THREAD;OUTERMOST;...;INNERMOST WEIGHT", the heaviest first. */
#pragma once

#include "proto/model/profile.h"

/* A line's weight is its value divided by `value_per_weight`; or, if that is 0, its number of samples. Event 0 is all
 * events. */
void folded_write(const Profile *profile, EventId event, uint64_t value_per_weight, FILE *file);
