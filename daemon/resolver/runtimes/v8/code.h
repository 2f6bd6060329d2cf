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
        uint64_t header[2];
} V8Code;

typedef struct V8Codes {
        V8Functions functions;
        ARRAY(V8Code *) by_address; /* they do not overlap */
} V8Codes;

typedef struct V8CodeQuery {
        uint64_t address;
        uint32_t chunk_hash;  /* 0 if BPF has not told */
        V8Function *function; /* whose it probably is, or NULL. Baseline code does not say */
} V8CodeQuery;

void v8_codes_deinit(V8Codes *codes);
/* NULL if it is no JavaScript function's, or cannot be told. It holds until the next call. */
const V8Code *v8_codes_find(V8Codes *codes, V8CodeQuery query);
