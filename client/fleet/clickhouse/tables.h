/* The tables of the database `cpuprof`. docs/fleet.md explains them.
 *
 * Each attempt to send a period is a batch, with a random number. Its rows count only once it has its row in `slices`,
 * which is inserted last; and of the batches of one host and period, only one counts. So whatever fails, and however
 * late a request arrives, sending again is harmless. */
#pragma once

#include "client/fleet/clickhouse/sql.h"

#define DAY_SECONDS 86400

/* In the order of insertion. */
typedef enum StoreTable {
        /* A row's `id` is the hash of the rest. It is sent once for each day on which it is used. */
        TABLE_FRAMES,
        TABLE_STACKS,
        TABLE_THREADS,

        TABLE_SAMPLES,
        TABLE_PROCESS_TOTALS,
        TABLE_SLICES,
        STORE_TABLES,
} StoreTable;

/* Makes those that are missing. `cluster` may be NULL. If the tables exist and have a TTL, `keep_days` becomes that. */
int tables_create(Http *http, const char *cluster, unsigned *keep_days, Error *error);
/* For a server that has no TTL: drops the days that no host wants kept. */
int tables_expire(Http *http, const char *cluster, Error *error);
const char *table_name(StoreTable table);
int table_insert(Http *http, StoreTable table, const Bytes *rows, Error *error);
