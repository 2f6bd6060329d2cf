/* From the store's items to the rows of a profile. This is where names are fixed. Each item is converted once. */
#pragma once

#include "daemon/keep/snapshot.h"
#include "proto/model/matcher.h"

/* By an id in the store, which are dense: what it has become, or 0. */
typedef ARRAY(uint32_t) Conversions;

struct Export {
        const Pool *items;
        const Access *access;
        Profile *profile;
        const Snapshot *snapshot; /* for names: only stacks need it */
        Table cache;              /* for EntryFormat.export: a number → a number */

        Conversions converted[ITEM_KINDS];
        Table kernel_frames, modules;
        Conversions places;          /* positions in `place_frames` */
        ARRAY(FrameId) place_frames; /* for each place, a count and its frames */
        PlaceIds first_places;
        ARRAY(FrameId) stack;
};

void export_init(Export *export, const Pool items[ITEM_KINDS], const Access *access, Profile *profile);
void export_deinit(Export *export);
/* The row of an item of the store. */
uint32_t export_item(Export *export, ItemKind kind, uint32_t id);

/* A sample with the thread, the stacks and their cut; or a blank one, if the caller may not see that thread. */
Sample export_stack(Export *export, ThreadStack stack);
/* Adds the processes that were there before the snapshot's range and exited in it, or just before, sampled or not. */
void export_exits(Export *export);
FrameId export_kernel_leaf(Export *export, StackRef id);

/* Applies a query's filters to stored threads, by the matcher that every selection goes through. */
typedef struct ThreadFilter {
        Export export;
        Matcher matcher;
        bool is_open;
} ThreadFilter;

void thread_filter_init(ThreadFilter *filter, const Pool items[ITEM_KINDS], const Access *access, const Query *query);
void thread_filter_deinit(ThreadFilter *filter);
/* The thread is one that the caller may see. */
bool thread_filter_takes(ThreadFilter *filter, ThreadRef thread);
bool thread_filter_takes_process(ThreadFilter *filter, ProcessRef process);
