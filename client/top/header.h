/* The lines above every view: what is on show, what it lacks, and what else holds the machine back. */
#pragma once

#include "client/top/canvas.h"
#include "client/top/viewer.h"

/* It takes less of a small screen. A height of 0 is for printing. */
void header_draw(const Viewer *viewer, int width, int height, Canvas *canvas);
