/* From the store to a profile. This is where names are fixed. Each thing is converted once, so an Export is only good
 * while nothing leaves the store: within one turn of the event loop. */
#pragma once

#include "daemon/keep/store.h"

/* By an id in the store, which are dense: what it has become, or 0. */
typedef ARRAY(uint32_t) Conversions;

typedef struct Export {
        Store *store;
        Profile *profile;
        Conversions threads, kernel_stacks, user_stacks; /* ids in the profile */
        Table kernel_frames, ancestors, modules;
        Conversions places;          /* positions in `place_frames` */
        ARRAY(FrameId) place_frames; /* for each place, a count and its frames */
        ARRAY(FrameId) stack;
} Export;

/* This machine's name. */
StringId export_host(Profile *profile);

/* Also names the profile's host. */
void export_init(Export *export, Store *store, Profile *profile);
void export_deinit(Export *export);

/* A sample with a count of 1. The caller sets its time and event, and adds it. */
Sample export_sample(Export *export, const Observation *observation);
