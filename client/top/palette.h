/* How each role looks with 256 colours, with 8, and with none. */
#pragma once

#include <curses.h>

#include "client/top/role.h"

typedef struct CellStyle {
        attr_t attributes;
        short pair;
} CellStyle;

typedef struct Palette {
        CellStyle plain[ROLE_MAX], filled[ROLE_MAX];
} Palette;

/* Once curses has started. It honours $NO_COLOR. */
void palette_init(Palette *palette);

static inline CellStyle palette_style(const Palette *palette, Style style) {
        return (style & STYLE_FILLED ? palette->filled : palette->plain)[style & STYLE_ROLE_MASK];
}
