/* When the processes of a selection by PID lived. The rate of one that lived for 3 s is of those, not of the window. */
#pragma once

#include "proto/model/profile.h"

/* Shortens a profile of one span to the time from the first start to the last exit of its sampled processes. Returns
 * false, and leaves it alone, if that is all of it. */
bool profile_trim_to_lifetime(Profile *profile);
