/* A profile's samples in the order in which they were taken. */
#pragma once

#include "proto/profile.h"

typedef ARRAY(const Sample *) Timeline;

/* Oldest first. It points into the profile, and the caller frees the array. */
Timeline timeline_of(const Profile *profile);
