/* When the processes of a selection by PID lived. The rate of one that lived for 3 s is of those, not of the window. */
#pragma once

#include "client/base/times.h"
#include "proto/model/profile.h"
#include "proto/model/query.h"

/* From their first start to their last exit, within a profile of one span. All zeroes if that is the whole of it, or if
 * the query does not select by PID. */
TimeRange lifetime_find(const Profile *profile, const Query *query);
/* Makes that the profile's range, and the time that rates divide by. */
void lifetime_trim(Profile *profile, TimeRange lifetime);
