/* The stacks that wait to be unwound, in order. Their bytes lie in the memory that the child can read, and stay there
 * until it has answered, so that a new child can take over. */
#pragma once

#include "daemon/broker/space.h"
#include "proto/base/queue.h"

#define RING_CHUNK_BYTES MIB
#define RING_CHUNKS (SHARED_RING_BYTES / RING_CHUNK_BYTES)

typedef struct Pending {
        Space *space;
        Layout *layout;
        struct record_task task;
        uint64_t time_ns;
        CommandType type;
        uint64_t position;
        uint32_t size;
        uint32_t n_deaths; /* of children, while it was their next */
} Pending;

typedef struct Stacks {
        QUEUE(Pending) pending;
        size_t n_sent; /* of those */
        uint64_t n_submitted, n_reported;
        size_t unflushed_bytes;

        /* The lowest free chunk is always the next, so that few pages are ever touched. */
        unsigned n_in_chunk[RING_CHUNKS];
        size_t chunk, chunk_used_bytes;
        size_t n_touched, n_touched_lately; /* chunks */
        uint64_t trimmed_ns;

        ARRAY(PlaceId) places;
} Stacks;

void stacks_deinit(Resolver *resolver);

/* Sends the child those whose files are open, up to the `limit`th ever submitted. */
void stacks_send(Resolver *resolver, uint64_t limit);
/* Reports as lost those that no child runs for, or that too many have died over. */
void stacks_drop_lost(Resolver *resolver);
bool stacks_are_piling_up(const Stacks *stacks);

int stacks_on_claim(Resolver *resolver, const Packet *packet);
int stacks_on_answer(Resolver *resolver, const Packet *packet);
void stacks_forget_child(Resolver *resolver);
