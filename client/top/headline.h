/* The gravest finding of `cpuprof why`, for the header. */
#pragma once

#include "client/top/selection.h"

typedef struct Headline {
        char *text; /* NULL if nothing stands out */
        const SliceBuffer *buffer;
        TimeRange range;
        unsigned generation;
} Headline;

void headline_deinit(Headline *headline);
/* Of all that the selection's buffer has in its range, or live in the last seconds. `query` is the command line's. It
 * does nothing if the range is the same as before. */
void headline_update(Headline *headline, const Selection *selection, const Query *query);
