/* Puts the frames of an interpreter into a native stack. Each call of the interpreter from C runs a series of frames,
 * which go just inside that call's native frame. */
#pragma once

#include "daemon/resolver/unwind/unwind.h"

typedef struct Call {
        StackFrame frame;
        uint64_t c_stack;  /* of an entry: an address in the interpreter's native frame, if that is known */
        uint64_t function; /* of one that is written in C, if that is known */
        size_t holder;     /* the native frame that it goes just inside; past the last if that was not reached */
        bool is_entry;     /* the outermost of its series */
        bool is_hidden;
        bool is_switch; /* it and those beyond it ran on another native stack */
} Call;

typedef struct Merge {
        Trace *trace;
        ARRAY(Call) calls; /* innermost first */
        bool is_complete;  /* they reach the root */
} Merge;

void merge_deinit(Merge *merge);

/* One of these finds each call's holder. */
void merge_place_by_address(Merge *merge);
void merge_place_by_count(Merge *merge);
void merge_interleave(Merge *merge);

/* Whether a native frame is in the interpreter's file. */
bool trace_is_in_runtime(const Trace *trace, size_t index);
/* The first call of the interpreter from `first` on, or the number of frames. */
size_t trace_find_interpreter(const Trace *trace, size_t first);
size_t trace_count_interpreters(const Trace *trace);
/* For frames that could not be had: one that tells why, outside the calls of the interpreter, if there are any. */
void trace_add_placeholder(Trace *trace, StackFrame frame);

static inline uint64_t trace_frame_size_bytes(const Trace *trace, size_t index) {
        return index + 1 < trace->n_frames ? trace->stack_pointers[index + 1] - trace->stack_pointers[index] : 0;
}
