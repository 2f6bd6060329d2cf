/* The model's structures as columns in ClickHouse. A string is stored as itself, and a row that is referred to is
 * stored in place, under a prefix: a frame has `symbol_module_name`. What history never has is left out. */
#pragma once

#include "client/fleet/clickhouse/sql.h"
#include "proto/model/profile-schema.h"

/* What a Sample has beside its frames, its thread and its amounts; and what a Span adds up. */
extern const Column stack_columns[];
const Column *span_sum_columns(void);

/* Adds ", NAME" for each, between `before` and `after`. With an `after` of NULL, its type follows. */
void columns_add_names(Sql *sql, const Column *columns, const char *before, const char *after);
/* With `as_program`, what tells apart the processes of one program is blank: the host, PIDs, times and arguments. */
void columns_put(Bytes *rows, const Column *columns, const Profile *profile, const void *row, bool as_program);
void columns_read(Rows *rows, const Column *columns, Profile *profile, void *row);
