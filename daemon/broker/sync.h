/* Callers of resolver_sync(). Each waits for its stacks, then for a probe for debug files and perf maps that are new
 * on disk, and then for names. */
#pragma once

#include "daemon/base/alarm.h"
#include "daemon/broker/resolver.h"
#include "daemon/channel/messages.h"
#include "proto/base/queue.h"

typedef struct Waiter {
        ResolverSynced *done;
        void *userdata;
        NameLevel level;
        uint64_t n_stacks;    /* that must have been reported */
        uint64_t deadline_ns; /* for names; 0 while it waits for stacks */
        bool probed;
} Waiter;

typedef struct Syncs {
        QUEUE(Waiter) waiters;
        Alarm alarm; /* to start on a new waiter, and for the deadline of the first */
        /* The rate limits on probing: until when each is used up. */
        uint64_t likely_spent_ns, unlikely_spent_ns;
} Syncs;

/* The first waiter, if it is names that it waits for. */
const Waiter *syncs_naming(const Syncs *syncs);
/* Moves the first waiter on. Returns true if that was to its end. */
bool syncs_advance(Resolver *resolver);
