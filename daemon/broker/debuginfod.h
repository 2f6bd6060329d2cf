/* Downloads of debug files into a cache, one at a time, each by a process of its own. Nothing waits for them: a file is
 * found in the cache when it is next looked for. */
#pragma once

#include "daemon/broker/resolver.h"
#include "daemon/broker/subprocess.h"
#include "daemon/channel/messages.h"

typedef struct Debuginfod {
        char *urls, *cache_dir; /* NULL if it is off */
        Table asked;            /* BuildId → when */
        ARRAY(BuildId) wanted;
        BuildId current;
        Subprocess download;
        int last_error;
} Debuginfod;

void debuginfod_configure(Resolver *resolver, const Config *config);
void debuginfod_deinit(Resolver *resolver);
void debuginfod_fetch(Resolver *resolver, const BuildId *id);
