/* The hosts in a profile, and the choice among them. */
#pragma once

#include "client/base/command.h"
#include "proto/model/profile.h"

/* All zeroes takes every host. */
typedef struct HostFilter {
        Words globs;      /* a host must match one, if there are any */
        const char *side; /* for diff: a glob that it must match too, or with `side_is_excluded` must not */
        bool side_is_excluded;
} HostFilter;

static inline bool host_filter_is_set(const HostFilter *filter) {
        return filter->globs.n > 0 || filter->side;
}

/* `alias` is what --host called it, or NULL. */
bool host_filter_takes(const HostFilter *filter, const char *name, const char *alias);

typedef struct Host {
        StringId id; /* as in its rows */
        const char *name;
        uint64_t start_ns, end_ns, covered_ns; /* over its spans */
} Host;

typedef ARRAY(Host) Hosts;

/* Those that have a span, by name. The caller frees the array. */
Hosts profile_hosts(const Profile *profile);

/* Whether any span is not that of the profile's own host. */
bool profile_has_hosts(const Profile *profile);

/* A new profile with only that host of a sum; NULL for NULL. */
Profile *profile_of_host(const Profile *sum, const char *name);

/* `host` is that of a process, a CPU or a span. */
static inline const char *profile_host_name(const Profile *profile, StringId host) {
        return profile_string(profile, host ?: profile->host);
}

/* For output that weighs by samples. If the hosts sampled at different rates, their counts become what they would be at
 * the highest. Nothing may be added to the profile afterwards. */
void profile_level_rates(Profile *profile);

/* Scales the covered time and the machine's figures, so that the levels stay as they are. */
void span_scale(Span *span, double factor);
