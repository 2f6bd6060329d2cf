/* What has hung, and is not to be tried again for a while: a file after one stall, its file system after two, and all
 * files of a user other than root after four. Each user's stalls count only against that user. */
#pragma once

#include "daemon/broker/opener/request.h"
#include "daemon/broker/resolver.h"

typedef struct Stalls {
        Table counts;
        uint64_t pardon_ns; /* when all is forgiven; 0 if there is nothing to forgive */
        uint64_t last_ns, sentence_ns;
} Stalls;

/* Stands for a user's debug files and perf maps, of which it is not known beforehand where they are. */
static inline Origin stalls_search_origin(uid_t uid) {
        return (Origin){ .device = UINT64_MAX, .uid = uid };
}

void stalls_init(Stalls *stalls);
void stalls_note(Resolver *resolver, const Origin *origin);
bool stalls_cover(const Resolver *resolver, const Origin *origin);
/* Returns true, once, when the time has come. */
bool stalls_pardon(Stalls *stalls);
