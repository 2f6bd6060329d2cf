/* What stands between an event's slashes, such as "event=0xd1,umask=0x20". A PMU's folder in sysfs says which bits each
 * term sets, and has named events that are lists of terms themselves. */
#pragma once

#include "daemon/instruments/events/spec.h"

/* `code` names the PMU. With NULL, only "period", "freq" and "name" are known. */
int terms_apply(const Inventory *inventory, const char *terms, EventSpec *spec, EventCode *code, Error *error);
/* "r20d1" */
bool terms_parse_raw(const char *text, uint64_t *ret_config);
