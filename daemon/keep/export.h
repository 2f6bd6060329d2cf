/* From the store to a profile. This is where names are fixed. Each thing is converted once, so an Export is only good
 * while nothing leaves the store: within one turn of the event loop. */
#pragma once

#include "daemon/keep/store.h"

typedef struct Export {
        Store *store;
        Profile *profile;
        Table threads, kernel_stacks, user_stacks; /* reference → id in the profile */
        Table kernel_frames, ancestors, modules;
        ARRAY(uint32_t) places;      /* by PlaceId: a position in `place_frames`, or 0 */
        ARRAY(FrameId) place_frames; /* for each place, a count and its frames */
        ARRAY(FrameId) stack;
} Export;

/* Also names the profile's host. */
void export_init(Export *export, Store *store, Profile *profile);
void export_deinit(Export *export);

/* A sample with a count of 1. The caller sets its time and event, and adds it. */
Sample export_sample(Export *export, const Observation *observation);
