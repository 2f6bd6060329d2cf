/* Turns one wait into charges.
 *
 * When threads queue for a lock, the one that wakes a waiter has mostly held it for a moment, after a long wait of its
 * own. So a wait is cut at every release of its lock, and each piece is charged to the release that ends it. */
#pragma once

#include "daemon/instruments/waits/charges.h"
#include "daemon/instruments/waits/locks.h"

typedef struct Blame {
        Sites *sites;
        const Locks *locks;
        uint32_t wants;    /* enum wait_want */
        uint64_t since_ns; /* earlier time does not count */
        void (*charge)(void *userdata, ChargeKey *key, ChargeSum sum);
        void *userdata;
} Blame;

/* The wait's `ending` and `end_ns` are set, if only to ENDED_NOT_YET and now. It stands for `weight` waits. The keys
 * get the times of the whole wait. */
void blame_wait(const Blame *blame, const struct wait *wait, double weight);
