/* From an offset in bytecode or machine code to the position in the source that it was made from. */
#pragma once

#include "daemon/resolver/runtimes/v8/layout.h"

typedef struct V8Position {
        int32_t character; /* negative if it is not known */
        int32_t inlining;  /* which of the code's inlined calls it is in; negative if in none */
} V8Position;

#define V8_NO_POSITION ((V8Position){ -1, -1 })

typedef struct V8PositionEntry {
        int32_t offset;
        V8Position position;
} V8PositionEntry;

typedef ARRAY(V8PositionEntry) V8Positions;

V8Position v8_position_unpack(uint64_t packed);

/* In the order of offsets. */
void v8_positions_add(V8Positions *positions, uint64_t offset, V8Position position);
/* These fill an empty array. */
void v8_positions_decode(V8Positions *positions, const V8Layout *layout, Cursor table);
/* Baseline code has instead the size of the machine code for each bytecode. */
void v8_positions_decode_baseline(V8Positions *positions, const V8Layout *layout, Cursor sizes, Cursor bytecode,
                                  const V8Positions *of_bytecode);

V8Position v8_positions_find(const V8Positions *positions, int64_t offset);
