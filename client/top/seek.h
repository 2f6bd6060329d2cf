/* Choosing the time on show: along the time strip, and beyond its left edge into the daemon's history. */
#pragma once

#include "client/top/viewer.h"

/* `direction` is -1 for earlier and 1 for later. */
void seek_step(Viewer *viewer, int direction);
/* By the whole width of the strip. */
void seek_page(Viewer *viewer, int direction);
/* -1 makes the strip span more time, and 1 less. */
void seek_zoom(Viewer *viewer, int direction);
/* To the moment at this time. */
void seek_to(Viewer *viewer, uint64_t time_ns);
/* Returns false if the viewer was in the present already. */
bool seek_present(Viewer *viewer);
