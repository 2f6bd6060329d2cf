/* CPU use over time, and the moments on it that the user can step through. */
#pragma once

#include "client/top/canvas.h"
#include "client/top/selection.h"

/* `extent` is the time from one edge to the other. `moment` is marked, unless it is all zeroes. */
void strip_draw(const Selection *selection, TimeRange extent, TimeRange moment, int width, int height, Canvas *canvas);

/* The length of a moment: a round time, of which an extent has at most 120. */
uint64_t strip_step(TimeRange extent);
/* The moment of the last slice that starts before `time_ns`, or with `forward` of the first one from then on. It is all
 * zeroes if the extent has no such slice. */
TimeRange strip_moment(const SliceBuffer *buffer, TimeRange extent, uint64_t time_ns, bool forward);
