/* Positions for code that Maglev compiled in Node 22 to early 24, which has no table of them. They are pieced together
 * from the points where it can deoptimize, which are its calls and its checks. */
#pragma once

#include "daemon/resolver/runtimes/v8/code.h"

typedef struct V8MaglevParts {
        Cursor instructions, safepoints, relocations;
        uint32_t first_exit, n_exits; /* an offset in the instructions; each point has an exit there */
} V8MaglevParts;

/* The code has its inlinings, and no positions yet. */
void v8_maglev_find_positions(V8Code *code, const V8Layout *layout, const V8MaglevParts *parts);
