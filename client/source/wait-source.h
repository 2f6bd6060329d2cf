/* Gets a profile of waits: by tracing for a while or around a command, from what the daemon keeps, or from a file. */
#pragma once

#include "client/source/source.h"
#include "client/source/workload.h"

typedef struct WaitSource {
        bool of_locks; /* else of off-CPU time */
        bool of_both;
        Source source;
        uint64_t duration_ns;
        char **command; /* or NULL */
        bool all_tasks; /* the command only sets the duration */
        Workload workload;
} WaitSource;

void wait_source_deinit(WaitSource *waits);

/* Fails, as wrong usage, for options that do not go together. */
int wait_source_check(const WaitSource *waits, const Endpoint *endpoint, Error *error);
int wait_source_run(WaitSource *waits, const Endpoint *endpoint, Profile **ret_profile, Error *error);

/* Takes the profile, and returns one with only the samples for which `keep` is true. */
Profile *profile_keep_samples(Profile *profile,
                              bool (*keep)(const Profile *profile, const Sample *sample, void *userdata),
                              void *userdata);
