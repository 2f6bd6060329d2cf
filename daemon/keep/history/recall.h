/* Answers a query from the slices on disk and the seconds that are not yet among them. It blocks on the disk. */
#pragma once

#include <stdatomic.h>

#include "daemon/keep/history/ledger.h"
#include "proto/model/query.h"

#define RECALL_MAX_BYTES (96 * MIB)
#define RECALL_MAX_CPU_NS (8 * NS_PER_SEC)

typedef struct Recall {
        const Query *query;          /* its range is not looked at */
        uint64_t since_ns, until_ns; /* neither is open */
        const Profile *unsaved; /* what follows the last slice, in spans no longer than the query's step; or NULL */

        /* Takes a profile and returns what the caller may see of it. NULL shows all. */
        Profile *(*restrict_profile)(Profile *profile, const void *caller);
        const void *caller;
        const atomic_bool *cancelled; /* may be NULL */
} Recall;

/* Fails with "unsupported" for a query that needs what history never holds. */
int recall_check(const Query *query, Error *error);
/* Notes the damage that it finds in the ledger's catalog. */
int recall_run(const Recall *recall, Ledger *ledger, Profile **ret_profile, Error *error);
