/* What history forgets. Owner, user, program, unit, cgroup and container stay, as do the spans and the CPUs' totals. */
#pragma once

#include "proto/model/profile.h"

/* Beyond this many programs in one slice, the least busy are told apart by their owner alone. Only a flood of ever new
 * programs or cgroups comes near it. */
#define COARSEN_PROGRAMS_MAX 8192

/* Forgets the thread IDs of a profile that has no Detail. The busiest processes, counting their descendants, keep their
 * PIDs. The rest are summed by program with PID 0, as children of their nearest ancestor that stays. Returns whether
 * what is forgotten is still among the strings, so that only a copy may be written out. */
bool profile_coarsen(Profile *profile, size_t max_processes, bool keep_cmdlines);

/* A new profile in which each sample has only its innermost frame, with a warning that says so. */
Profile *profile_summarize(const Profile *from);

/* Samples taken at two frequencies would be two events, of which commands show one. If the profile's frequency is not
 * that of `model`, makes it claim so, and returns true. Samples keep their values. */
bool profile_match_frequency(Profile *profile, const Profile *model);
