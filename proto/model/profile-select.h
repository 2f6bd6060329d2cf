/* Selection, grouping and merging are one operation, used by the daemon on the window and on history, and by the client
 * on files. */
#pragma once

#include "proto/model/profile-copy.h"
#include "proto/model/query.h"

/* Adds the part of `from` that `query` selects to `to`, grouped by the query's step and by the detail of `to`.
 *
 * A time range is widened to the whole spans that it touches. The first span starts where the range does; so with a
 * step of 0, each call adds one span. */
void profile_add(Profile *to, const Profile *from, const Query *query);
/* Likewise, for a profile that may be another host's. Its processes, CPUs and spans stay apart under that host's name.
 */
void profile_merge(Profile *to, const Profile *from, const Query *query);
void profile_merge_edited(Profile *to, const Profile *from, const Query *query, RowEditor *edit, void *userdata);

/* A new profile with the query's detail, as far as `from` has it. */
Profile *profile_select(const Profile *from, const Query *query);
