/* For each event, its samples on each CPU in the last interval, and how far its counter moved there. */
#pragma once

#include "client/top/selection.h"

/* Adds at most `max_lines`, with as many CPUs as fit. */
void event_panel_draw(const Selection *selection, int width, int max_lines, Lines *lines);
