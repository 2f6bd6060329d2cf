/* The events of a profile of memory. All are in bytes. Sizes belong to a process's main thread, and have no stack. */
#pragma once

#include "proto/model/profile.h"
#include "proto/model/query.h"

/* What a followed page stands for, unless a Sample's `max_value` says more. Its `count` is its bytes in these, rounded
 * up. */
#define MEMORY_COUNT_BYTES (512 * KIB)

typedef enum MemoryEvent {
        /* Gauges. */
        MEMORY_TOUCHED, /* MEMORY_ANON, by the stack that first touched it; without one, it is unattributed */
        MEMORY_ANON,
        MEMORY_FILE,
        MEMORY_SHMEM,
        MEMORY_SWAP,
        MEMORY_LIMIT, /* the lowest of its cgroups. Read `max_value`, as processes share a limit */
        /* Summed: the rises and the falls of the four sizes together. An exit is no fall. An exec or a change of
         * owner is a fall to nothing, and a rise from there. */
        MEMORY_GROWN,
        MEMORY_SHRUNK,
        MEMORY_KILLED, /* what MEMORY_TOUCHED was for the victim of Sample.kill */
        MEMORY_EVENTS,
} MemoryEvent;

const char *memory_event_name(MemoryEvent event);
/* These give MEMORY_EVENTS for any other event. */
MemoryEvent memory_event_find(const char *name);
MemoryEvent memory_event_of(const Profile *profile, EventId id);

/* Whether it selects any of these events, which are kept apart from all others. */
bool query_wants_memory(const Query *query);
/* Makes it select all of them, in the place of the events that it had. */
void query_select_memory(Query *query);
