/* The stacks that first touched the followed pages, and how much of each process's anonymous memory they stand for. */
#pragma once

#include "bpf/memory/record.h"
#include "daemon/keep/timeline.h"
#include "proto/model/memory-events.h"

typedef struct Touches {
        Timelines *timelines;
        Table by_id; /* a page_state's `touch` → its stack */
} Touches;

typedef struct ProcessSize {
        struct record_size record;
        ThreadRef thread;
} ProcessSize;

/* What BPF listed at one moment: of all processes, or of one victim. It holds its threads. */
typedef struct Listing {
        uint64_t time_ns;
        ARRAY(ProcessSize) sizes;
        ARRAY(struct page_state) pages;
} Listing;

void listing_add_size(Listing *listing, Store *store, const struct record_size *record, ThreadRef thread);
void listing_deinit(Listing *listing, Store *store);

void touches_init(Touches *touches, Timelines *timelines);
void touches_deinit(Touches *touches);
/* Returns false if there is no room for it. */
bool touches_add(Touches *touches, const Observation *observation);
/* Forgets those whose pages were gone by the time of a listing of all. */
void touches_sweep(Touches *touches, const Listing *listing);

typedef struct Estimate {
        uint64_t bytes : 46;
        uint64_t weight : 18; /* in MEMORY_COUNT_BYTES, what a followed page stands for, on average over the bytes */
} Estimate;

static inline void estimate_export(Estimate estimate, Sample *sample) {
        sample->value = estimate.bytes;
        sample->count = MAX((sample->value + MEMORY_COUNT_BYTES - 1) / MEMORY_COUNT_BYTES, UINT64_C(1));
        sample->max_value = estimate.weight > 1 ? (uint64_t) estimate.weight * MEMORY_COUNT_BYTES : 0;
}

/* The stack is borrowed. Without a user stack, it has the bytes that are unattributed. */
typedef void HoldingSink(void *userdata, ThreadStack stack, Estimate estimate);

/* Divides the anonymous size of each listed process among its stacks. */
void touches_attribute(const Touches *touches, const Listing *listing, HoldingSink *sink, void *userdata);
