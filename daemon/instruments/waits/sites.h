/* The stack that the kernel last sent for each site, and where each thread was last seen waiting. */
#pragma once

#include "bpf/waits/record.h"
#include "daemon/collect/processes.h"

#define SITES_MAX 262144

/* One side of a wait: a thread and where it was. Any part can be missing. */
typedef struct Party {
        ActorRef actor;
        KernelStackRef kernel_stack;
        UserStackRef user_stack;
        uint32_t cut;
} Party;

Party party_of(const Observation *observation);
Observation party_observation(Party party);
void party_ref(Store *store, Party party);
void party_unref(Store *store, Party party);

typedef struct Sites {
        Processes *processes;
        Table by_key;   /* → Site */
        Table by_inner; /* struct wait_inner_id → Whereabouts */
} Sites;

void sites_init(Sites *sites, Processes *processes);
void sites_deinit(Sites *sites);

void sites_put(Sites *sites, uint64_t key, Party party, uint64_t now_ns);
/* All zeroes if its stack was lost. The party is borrowed. */
Party sites_get(const Sites *sites, uint64_t key);
/* Notes where the wait's thread is, and keeps its sites from being forgotten. */
void sites_follow(Sites *sites, const struct wait *wait, uint64_t now_ns);
void sites_forget(Sites *sites, uint64_t unused_since_ns);

/* The thread that a lock names as its owner, with a stack only if that is itself waiting. */
Party sites_find_owner(Sites *sites, const struct wait *wait, uint32_t owner);
