/* The viewer on a terminal: curses, signals, and the loop that waits for a key or an update. */
#pragma once

#include "client/top/viewer.h"

/* Whether there is a terminal that can show the viewer and give it keys. */
bool terminal_is_usable(void);
/* Returns when the user quits, or with the number of the signal that ended it. The terminal is then as it was. */
int terminal_run(Viewer *viewer, Error *error);
