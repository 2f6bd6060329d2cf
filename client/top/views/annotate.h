/* The keys of the annotation view. */
#pragma once

#include "client/top/viewer.h"

/* For the function under the cursor, or the hottest one of its row. */
void annotate_open(Viewer *viewer, int unused);
void annotate_toggle_source(Viewer *viewer, int unused);
