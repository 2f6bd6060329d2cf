/* The parts of the broker. Each keeps its own state, and the Resolver only connects them. None opens, reads or closes a
 * user's file: the opener's thread does that, and the reader's reads users' memory.
 *
 *   stacks ──wait for──> spaces ──> files ──> opener ──descriptors──┐
 *      │                              │                             v
 *      └──> places ──for names──> supervisor ───────commands────> cpuprof-resolver <──memory── reader */
#pragma once

#include "daemon/broker/debuginfod.h"
#include "daemon/broker/file-prepare.h"
#include "daemon/broker/opener/opener.h"
#include "daemon/broker/perf-map.h"
#include "daemon/broker/place.h"
#include "daemon/broker/reader.h"
#include "daemon/broker/stacks.h"
#include "daemon/broker/supervisor.h"
#include "daemon/broker/sync.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

struct Resolver {
        sd_event *event;
        ResolverHooks hooks;
        char *debug_dirs;
        Supervisor supervisor;
        Opener opener;
        Reader reader;
        Debuginfod debuginfod;
        Files files;
        Places places;
        Stacks stacks;
        Syncs syncs;
};

/* Takes every part as far as it can go now, and calls the hooks that are due. Only for the event loop to call. */
void resolver_on_progress(void *userdata);
