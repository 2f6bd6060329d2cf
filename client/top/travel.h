/* Moving in time: along the strip, and beyond its left edge into the daemon's history. */
#pragma once

#include "client/top/viewer.h"

/* `direction` is -1 for earlier and 1 for later. */
void travel_step(Viewer *viewer, int direction);
/* By the whole width of the strip. */
void travel_leap(Viewer *viewer, int direction);
/* -1 makes the strip span more time, and 1 less. */
void travel_zoom(Viewer *viewer, int direction);
/* To the moment at this time. */
void travel_to(Viewer *viewer, uint64_t time_ns);
/* Returns false if the viewer was in the present already. */
bool travel_home(Viewer *viewer);
