/* The machine code that V8 has compiled, by address. Code is moved and freed, and its address used again: so what is
 * known of it counts only while the instructions are those that BPF saw at the tick. */
#pragma once

#include "daemon/resolver/runtimes/v8/function.h"

typedef struct V8Inlining {
        const V8Function *function;
        V8Position call;
} V8Inlining;

typedef struct V8Code {
        uint64_t start, size;
        const V8Function *function; /* NULL for a copy of a builtin */
        V8Positions positions;
        ARRAY(V8Inlining) inlinings;
        ARRAY(uint32_t) chunk_hashes;
        uint64_t header[2];               /* the words after its map, which point at its other parts */
        uint64_t object, optimization_id; /* the latter is 0 unless it is optimized */
        bool is_erased;                   /* V8 has deoptimized it, and overwritten the instructions with traps */
} V8Code;

typedef struct V8Codes {
        V8Functions functions;
        ARRAY(V8Code *) by_address; /* they do not overlap */
} V8Codes;

typedef struct V8Place {
        uint64_t address;
        uint32_t chunk_hash; /* 0 if BPF has not told */
} V8Place;

void v8_codes_deinit(V8Codes *codes);
/* The code at a place if it is this function's, or a copy of a builtin; else NULL. It holds until the next call. */
const V8Code *v8_codes_find(V8Codes *codes, V8Place place, V8Function *function);
/* Whoever's optimized code is there, if it has been found before and is there still. */
const V8Code *v8_codes_recall(const V8Codes *codes, V8Place place);
