/* Keys and mouse events from curses, passed on in the viewer's own codes. */
#pragma once

#include "client/top/canvas.h"
#include "client/top/viewer.h"

/* Once curses has started. */
void input_start(void);
/* Acts on one key or click; `canvas` is what is on the screen. Returns false if nothing is waiting. */
bool input_dispatch(Viewer *viewer, const Canvas *canvas);
