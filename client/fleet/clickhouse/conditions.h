/* A selection as SQL. Each of these adds " AND ..." for what is asked, by the rules of proto/model/matcher.c. */
#pragma once

#include "client/fleet/clickhouse/reader.h"
#include "client/fleet/clickhouse/sql.h"

/* On `slices`. */
void conditions_add_hosts(Sql *sql, const FleetQuery *asked);
/* On a table with `thread` and `program`. `days` is the condition on the day of the rows that they refer to. */
int conditions_add_processes(Sql *sql, Http *http, const Query *query, const char *days, bool with_comm, Error *error);
/* The rest, on `samples`. */
void conditions_add_code(Sql *sql, const Query *query, const char *days);
