/* What history does not keep, on a host or in a fleet's store. */
#pragma once

#include "proto/model/profile.h"
#include "proto/model/query.h"

/* In words, what the query needs that sums do not have; or NULL. */
const char *query_needs_detail(const Query *query);
/* Whether any process stands for several, whose PIDs were dropped. */
bool profile_has_merged_processes(const Profile *profile);
