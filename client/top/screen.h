/* Puts the whole screen together: the header, the tabs, the selection, the view and the last line. */
#pragma once

#include "client/top/canvas.h"
#include "client/top/viewer.h"

/* Brings the viewer up to date, and replaces what `canvas` holds. A height of 0 is for printing: it has every row, and
 * nothing about keys. */
void screen_compose(Viewer *viewer, int width, int height, Canvas *canvas);
