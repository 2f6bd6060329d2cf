/* The functions of a process that have been sampled, and their scripts. */
#pragma once

#include "daemon/resolver/runtimes/frames.h"
#include "daemon/resolver/runtimes/v8/positions.h"
#include "daemon/resolver/runtimes/v8/script.h"
#include "proto/base/table.h"

typedef struct V8Function {
        struct v8_identity identity;
        char *name;
        V8Script *script;
        int32_t start, end; /* in the source */
        uint32_t start_line;
        uint64_t trusted_ns; /* earlier samples go without it */
        bool has_positions;
        V8Positions positions; /* of its bytecode, once they are needed */
} V8Function;

typedef struct V8Functions {
        Process *process;
        uint64_t thread; /* of the sample at hand */
        Table functions, scripts;
} V8Functions;

void v8_functions_init(V8Functions *functions, Process *process);
void v8_functions_deinit(V8Functions *functions);

/* What a SharedFunctionInfo is now, as BPF would tell it; all zeroes if the object is none. */
struct v8_identity v8_identity_read(Process *process, uint64_t shared);

/* Within a thread. It does not matter whether the function has moved. */
static inline bool v8_identity_equal(struct v8_identity a, struct v8_identity b) {
        return a.script_id == b.script_id && a.literal_id == b.literal_id;
}

/* NULL if it has moved or died before it was first read. */
V8Function *v8_functions_find(V8Functions *functions, struct v8_identity identity);
/* By a SharedFunctionInfo that the code of `outer` points at. */
const V8Function *v8_functions_find_inlined(V8Functions *functions, uint64_t shared, const V8Function *outer);

/* Its BytecodeArray, or 0. */
uint64_t v8_function_bytecode(Process *process, const V8Function *function);
const V8Positions *v8_function_positions(Process *process, V8Function *function);
/* Without a function, the frame has no name. */
SourceFrame v8_function_frame(const V8Function *function, int32_t position);
/* Whether it is still in its place, by reads that are later than all so far. */
bool v8_function_has_stayed(Process *process, const V8Function *function);
