/* The parts of the resolver in the daemon. None of them opens, reads or closes a user's file.
 *
 *   stacks ──wait for──> spaces ──> files ──> opener ──descriptors──┐
 *      │                              │                             v
 *      └──> places ──ask names──> supervisor ───────commands────> child */
#pragma once

#include "daemon/broker/debuginfod.h"
#include "daemon/broker/file-prepare.h"
#include "daemon/broker/opener.h"
#include "daemon/broker/place.h"
#include "daemon/broker/stacks.h"
#include "daemon/broker/stalls.h"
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
        Stalls stalls;
        Debuginfod debuginfod;
        Files files;
        Places places;
        Stacks stacks;
        Syncs syncs;
        uint64_t last_layout;
};

/* Takes every part as far as it can go now, and calls the hooks that are due. Only for the event loop to call. */
void resolver_on_progress(void *userdata);
