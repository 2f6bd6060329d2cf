/* The stack that the kernel last sent for each site, the objects that it has described, and where each thread was last
 * seen waiting. */
#pragma once

#include "daemon/collect/processes.h"
#include "daemon/instruments/waits/object.h"

#define SITES_MAX 262144
#define OBJECTS_MAX 65536

typedef struct Sites {
        Processes *processes;
        Table by_key;   /* → Site */
        Table by_inner; /* struct wait_inner_id → LastWait */
        Table objects;  /* by key, → KnownObject */
} Sites;

void sites_init(Sites *sites, Processes *processes);
void sites_deinit(Sites *sites);

void sites_put(Sites *sites, uint64_t key, ThreadStack stack, uint64_t now_ns);
/* All zeroes if its stack was lost. The stack is borrowed. */
ThreadStack sites_get(const Sites *sites, uint64_t key);
void sites_put_object(Sites *sites, const struct record_object *record);
/* All zeroes if it is not known. */
Object sites_get_object(const Sites *sites, uint64_t key);
/* Whether it is the interrupt of a timer that a sleeper had set. */
bool sites_is_timer(const Sites *sites, uint64_t key);
/* Notes where the wait's thread is, and keeps its sites from being forgotten. */
void sites_follow(Sites *sites, const struct wait *wait, uint64_t now_ns);
void sites_forget(Sites *sites, uint64_t unused_since_ns);

/* The thread that a lock names as its owner, with a stack only if that is itself waiting. */
ThreadStack sites_find_owner(Sites *sites, const struct wait *wait, uint32_t owner);
