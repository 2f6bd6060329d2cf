/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* V8's part of a sample, and the facts of its frames that both BPF and the resolver rely on. */
#pragma once

#include <linux/types.h>

#define V8_CALLS_MAX 4000
#define V8_CHUNK_BYTES 32

/* A pointer to an object is its address plus 1. A small integer is the upper half of a word. */
#define V8_TAG 1

/* Fields that have not moved. */
#define V8_SHARED_LITERAL_ID 20 /* from a SharedFunctionInfo's script */
#define V8_SCRIPT_ID 68
#define V8_SCOPE_N_LOCALS 28 /* the upper half of its word */
#define V8_STRING_HASH 10    /* the upper half of its field */

#define V8_SCOPE_INLINE_NAMES_MAX 74

enum {
        V8_SCOPE_HAS_CLASS_VARIABLE = 1 << 10,
        V8_SCOPE_HAS_NAME = 3 << 12,
        V8_SCOPE_HAS_INFERRED_NAME = 1 << 14,
};

static inline int v8_is_object(__u64 word) {
        return (word & 0xff00000000000007) == V8_TAG;
}

/* The words below the frame pointer of a JavaScript function, in any tier. */
struct v8_frame {
        __u64 n_arguments, function, context;
};

/* Other frames have an even marker for a context. */
static inline int v8_frame_is_javascript(const struct v8_frame *frame) {
        return v8_is_object(frame->function) && v8_is_object(frame->context) && frame->n_arguments < 1 << 20;
}

/* A ScopeInfo has the function's variables, then such fields as its flags tell, and among them its name. */
static inline __u64 v8_scope_name_offset(__u32 flags, __u64 first_local, __u64 n_locals) {
        return 8 * (1 + first_local + (n_locals > V8_SCOPE_INLINE_NAMES_MAX ? 1 : n_locals) + n_locals +
                    !!(flags & V8_SCOPE_HAS_CLASS_VARIABLE));
}

/* Of an aligned chunk of machine code. */
static inline __u32 v8_chunk_hash(const __u64 words[V8_CHUNK_BYTES / 8]) {
        __u64 hash = 0;

        for (int i = 0; i < V8_CHUNK_BYTES / 8; i++)
                hash = (hash ^ hash >> 29 ^ words[i]) * 0x9e3779b97f4a7c15;
        return hash >> 32 | 1;
}

/* What BPF must know of the layout. It goes in a process's hint. */
union v8_offsets {
        __u32 all;
        struct {
                __u8 function_shared, shared_script, shared_scope;
                __u8 scope_flags : 4, scope_first_local : 4;
        };
};

/* The address of a function's SharedFunctionInfo may soon be another's; the two IDs never are. A function that
 * has died may lie untouched while its name's place is already another's, which the hash gives away. */
struct v8_identity {
        __u64 shared : 48;
        __u64 name_hash : 16; /* V8's own; 0 without a name */
        __u32 script_id;
        __s32 literal_id; /* negative for a builtin */
};

/* The payload starts with this. Calls follow. */
struct record_v8 {
        __u64 thread;  /* its start time. Each has a heap of its own, in pages that may have been another's */
        __u64 offsets; /* that they were read with */
        struct v8_identity callee; /* if the tick came as a function was entered; else anything */
};

/* A JavaScript frame, and an address that the stack has with it. Some are left over from calls that have returned. */
struct v8_call {
        struct v8_identity function;
        __u64 frame;
        __u32 pc;         /* its lower half */
        __u32 chunk_hash; /* of the code there; 0 if it could not be read */
};
