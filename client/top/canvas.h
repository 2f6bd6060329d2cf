/* A screenful of lines, with the places that the mouse can hit. */
#pragma once

#include "client/top/line.h"

typedef enum ClickKind {
        CLICK_KEY,    /* the value is a key to press */
        CLICK_ROW,    /* a position in the page */
        CLICK_COLUMN, /* a column's id */
        CLICK_MOMENT, /* a time on the strip */
} ClickKind;

typedef struct ClickArea {
        ClickKind kind;
        uint64_t value;
        int x, width, y;
} ClickArea;

typedef struct Canvas {
        Lines lines;
        ARRAY(ClickArea) click_areas;
} Canvas;

static inline void canvas_deinit(Canvas *canvas) {
        lines_deinit(&canvas->lines);
        array_deinit(&canvas->click_areas);
}

/* Marks a part of the last line. */
static inline void canvas_mark(Canvas *canvas, ClickKind kind, uint64_t value, int x, int width) {
        array_push(&canvas->click_areas, (ClickArea){ kind, value, x, width, (int) canvas->lines.n - 1 });
}
