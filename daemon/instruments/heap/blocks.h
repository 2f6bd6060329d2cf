/* What the processes of one heap profile have allocated, and still hold, by stack. The stack of an allocation comes
 * from the resolver, later than the records that follow it, so those wait here until it has. */
#pragma once

#include "bpf/heap/record.h"
#include "daemon/keep/timeline.h"
#include "proto/base/queue.h"

/* Past these, samples are counted as lost. Blocks and their stacks are also charged to their user. */
#define BLOCKS_MAX 262144
#define BLOCKS_MAPPINGS_MAX 16384 /* of one process */
#define BLOCKS_STACKS_MAX 65536
#define BLOCKS_WAITING_MAX 262144

typedef struct HeapAmount {
        uint64_t bytes, n_samples;
        uint64_t interval_bytes; /* the longest that any of them was sampled at */
} HeapAmount;

typedef enum HeapEvent {
        HEAP_EVENT_LIVE,
        HEAP_EVENT_ALLOCATED,
} HeapEvent;

/* Called for each allocation that a process still held when it exited. */
typedef void BlockOrphaned(void *userdata, uint32_t pid, uint64_t address);

typedef struct Blocks {
        Timelines *timelines;
        BlockOrphaned *on_orphaned;
        void *userdata;
        Table awaited; /* an ID → the record of an allocation whose stack is still to come */
        QUEUE(struct record_heap) changes;
        Table processes;       /* a PID → its blocks */
        Table allocated, left; /* ThreadStack → HeapAmount: since the last reading; by processes that have ended */
        size_t n_blocks;
        uint64_t n_lost[LOSS_MAX]; /* since the last reading */
} Blocks;

void blocks_init(Blocks *blocks, Timelines *timelines, BlockOrphaned *on_orphaned, void *userdata);
void blocks_deinit(Blocks *blocks);

void blocks_add_record(Blocks *blocks, const struct record_heap *record);
void blocks_add_stack(Blocks *blocks, const Observation *observation);
/* No sample from before this time is still to come. */
void blocks_settle(Blocks *blocks, uint64_t time_ns);
/* Adds what is live, and what was allocated since the last call. Each entry's payload is a HeapAmount. */
void blocks_write(Blocks *blocks, Timeline *timeline, uint64_t time_ns);
