/* A screenful of lines, with the places that the mouse can hit. */
#pragma once

#include "client/top/line.h"

typedef enum SpotKind {
        SPOT_KEY,    /* the value is a key to press */
        SPOT_ROW,    /* a position in the page */
        SPOT_COLUMN, /* a column's id */
        SPOT_MOMENT, /* a time on the strip */
} SpotKind;

typedef struct Spot {
        SpotKind kind;
        uint64_t value;
        int x, width, y;
} Spot;

typedef struct Canvas {
        Lines lines;
        ARRAY(Spot) spots;
} Canvas;

static inline void canvas_deinit(Canvas *canvas) {
        lines_deinit(&canvas->lines);
        array_deinit(&canvas->spots);
}

/* Marks a part of the last line. */
static inline void canvas_mark(Canvas *canvas, SpotKind kind, uint64_t value, int x, int width) {
        array_push(&canvas->spots, (Spot){ kind, value, x, width, (int) canvas->lines.n - 1 });
}
