/* A profile's samples in the order in which they were taken. */
#pragma once

#include "proto/base/error.h"
#include "proto/model/profile.h"

typedef ARRAY(const Sample *) Timeline;

/* For what prints each sample: fails if one instant has so many that the output would not end. */
int timeline_check(const Profile *profile, Error *error);
/* Oldest first. It points into the profile, and the caller frees the array. */
Timeline timeline_of(const Profile *profile);
