/* What has hung, and is not to be opened again for a while: a file after one stall, its file system after two, and all
 * files of a user other than root after four. Each user's stalls count only against that user. */
#pragma once

#include "daemon/broker/opener/request.h"
#include "proto/base/table.h"

typedef struct StallKey {
        uint64_t scope, uid, device, inode;
} StallKey;

typedef struct Quarantine {
        Table counts;         /* StallKey → unsigned */
        uint64_t retry_at_ns; /* when all of it is tried again; 0 if it is empty */
        uint64_t last_stall_ns, backoff_ns;
} Quarantine;

/* Stands for a user's debug files and perf maps, whose devices are not known before they are opened. */
static inline Origin quarantine_search_origin(uid_t uid) {
        return (Origin){ .device = UINT64_MAX, .uid = uid };
}

void quarantine_add(Quarantine *quarantine, const Origin *origin);
bool quarantine_covers(const Quarantine *quarantine, const Origin *origin);
/* Empties it if it is due, and then returns true. */
bool quarantine_expire(Quarantine *quarantine);
