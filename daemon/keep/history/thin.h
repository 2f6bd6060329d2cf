/* Fewer stacks that stand for the same samples.
 *
 * A busy machine shows new stacks without end, so no exact sum of them has a bounded size. Thinning keeps the frequent
 * ones as they are and samples the rare ones: each that is drawn takes over the counts of its neighbours. Every
 * process's user, kernel and incomplete samples stay exact, and every function's count stays right on average. A row
 * that stands for others has the value that one draw is worth in `max_value`, from which a reader can tell the noise.
 */
#pragma once

#include "proto/model/profile.h"

/* A new profile of `max_rows` samples at most, beyond the one that each process needs for each of its totals. */
Profile *profile_thin(const Profile *from, size_t max_rows);
/* Quicker, for a profile that will only be copied from: the rows of the samples that go stay behind. */
void profile_thin_in_place(Profile *profile, size_t max_rows);
