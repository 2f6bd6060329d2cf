/* The profiles of several files or hosts as one. They may differ in rate, in version and in architecture. */
#pragma once

#include "client/source/hosts.h"

typedef struct SumPart {
        const char *name; /* of the file or host, for warnings; NULL if it is a sum itself */
        Profile *profile;
} SumPart;

/* It owns the profiles. */
typedef ARRAY(SumPart) SumParts;

void sum_parts_deinit(SumParts *parts);

/* The sum of the hosts that `filter` takes, with the detail that all parts have, and with their spans as they are. If
 * it has several hosts, its own `host` says how many. The parts are of no use afterwards. */
Profile *profile_sum(const SumParts *parts, const HostFilter *filter);
