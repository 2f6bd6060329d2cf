/* Answers a query from the slices on disk and the seconds that are not yet among them. It blocks on the disk. */
#pragma once

#include <stdatomic.h>

#include "daemon/keep/history/history-dir.h"
#include "daemon/keep/snapshot.h"

#define HISTORY_QUERY_MAX_BYTES (96 * MIB)
#define HISTORY_QUERY_MAX_CPU_NS (8 * NS_PER_SEC)

typedef struct HistoryQuery {
        const Query *query;          /* its range is not looked at */
        uint64_t since_ns, until_ns; /* neither is open */
        const Profile *unsaved; /* what follows the last slice, in spans no longer than the query's step; or NULL */
        const Access *access;   /* NULL shows all */
        const atomic_bool *cancelled; /* may be NULL */
} HistoryQuery;

/* Fails with "unsupported" for a query that needs what history never holds. */
int history_query_check(const Query *query, Error *error);
/* Notes the damage that it finds in the folder's catalog. */
int history_query_run(const HistoryQuery *asked, HistoryDir *dir, Profile **ret_profile, Error *error);
