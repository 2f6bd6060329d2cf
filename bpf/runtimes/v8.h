/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Notes what the JavaScript frames of the current thread stand for, as V8's collector may move or free their functions
 * and their code before the resolver looks. Native code may have broken the chain of frame pointers, so the copy of the
 * stack is searched for words that point at such frames; the resolver, which unwinds, picks the true ones. */
#pragma once

#include "bpf/runtimes/v8-payload.h"
#include "bpf/stack-ranges.h"
#include "bpf/task.h"

#define V8_PROGRAMS_MAX 64
#define V8_REGISTER_CALLEE 5 /* rdi */
/* Short loops, one within the other, are verified sooner than a long one. */
#define V8_RUN_BYTES 256
#define V8_RUNS_PER_PART 32

/* The offsets of each program, so that only its first process waits for a hint. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, V8_PROGRAMS_MAX);
        __type(key, __u64);
        __type(value, __u32);
} v8_programs SEC(".maps");

/* It lies in the stage, where the verifier does not follow its values. */
struct v8_walk {
        union v8_offsets offsets;
        __u32 start, n_calls; /* of the payload, in the stage's tail */
        __u64 function, pc;   /* of the last call, which a recursion repeats */
        struct v8_call call;
};

_Static_assert(sizeof(struct record_v8) + V8_CALLS_MAX * sizeof(struct v8_call) <= RECORD_INTERPRETER_MAX_BYTES,
               "the calls must fit in the payload");

static __always_inline __u16 v8_name_hash(__u64 shared, union v8_offsets offsets) {
        __u64 scope = user_word(shared + offsets.shared_scope) - V8_TAG;
        __u32 flags = user_word(scope + offsets.scope_flags), n_locals = user_word(scope + V8_SCOPE_N_LOCALS);
        __u64 name = user_word(scope + v8_scope_name_offset(flags, offsets.scope_first_local, n_locals));

        return flags & V8_SCOPE_HAS_NAME ? user_word(name - V8_TAG + V8_STRING_HASH) : 0;
}

/* It reads no object's map, which the collector overwrites as it moves one. The rest of the old copy stays. */
static __always_inline void v8_identify(struct v8_identity *identity, __u64 function, union v8_offsets offsets) {
        struct {
                __u64 script;
                __u8 others[V8_SHARED_LITERAL_ID - 8];
                __s32 literal_id;
        } shared;

        identity->shared = user_word(function - V8_TAG + offsets.function_shared);
        bpf_probe_read_user(&shared, sizeof(shared), (void *) (identity->shared - V8_TAG + offsets.shared_script));
        identity->name_hash = v8_name_hash(identity->shared - V8_TAG, offsets);
        identity->literal_id = shared.literal_id;
        identity->script_id = user_word(shared.script - V8_TAG + V8_SCRIPT_ID);
}

/* Adds a call if `fp` points at a JavaScript frame. */
__noinline int v8_add_call(__u32 stage_index, __u64 fp, __u64 pc) {
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return 0;

        struct v8_walk *walk = (struct v8_walk *) stage->scratch;
        __u64 offset = fp - sizeof(struct v8_frame) - stage->user.ranges[0].address;
        __u64 output = walk->start + sizeof(struct record_v8) + walk->n_calls * sizeof(struct v8_call);
        OPAQUE(offset);
        OPAQUE(output);
        if (offset > RECORD_STACK_MAX_BYTES || offset >= stage->user.ranges[0].size_bytes ||
            output > STAGE_TAIL_BYTES || walk->n_calls >= V8_CALLS_MAX)
                return 0;

        const struct v8_frame *frame = (const struct v8_frame *) (stage->tail + (offset & ~7ULL));
        if (!v8_frame_is_javascript(frame))
                return 0;

        if (frame->function != walk->function)
                v8_identify(&walk->call.function, frame->function, walk->offsets);
        if (pc != walk->pc) {
                __u64 chunk[V8_CHUNK_BYTES / 8];
                long r = bpf_probe_read_user(chunk, sizeof(chunk), (void *) (pc & -V8_CHUNK_BYTES));

                walk->call.chunk_hash = r < 0 ? 0 : v8_chunk_hash(chunk);
        }
        walk->function = frame->function;
        walk->call.pc = walk->pc = pc;
        walk->call.frame = fp;
        *(struct v8_call *) (stage->tail + (output & ~7ULL)) = walk->call;
        walk->n_calls++;
        return 0;
}

/* A saved frame pointer points further up the stack, and a return address follows it. */
__noinline int v8_search_run(__u32 stage_index, __u64 offset) {
        struct stage *stage = stage_at(stage_index);

        OPAQUE(offset);
        if (!stage || offset > RECORD_STACK_MAX_BYTES || offset >= stage->user.ranges[0].size_bytes)
                return false;

        const __u64 *words = (const __u64 *) (stage->tail + (offset & ~7ULL));
        __u64 address = stage->user.ranges[0].address + offset, left = stage->user.ranges[0].size_bytes - offset;
        for (int i = 0; i < V8_RUN_BYTES / 8; i++)
                if (words[i] - address < left)
                        v8_add_call(stage_index, words[i], words[i + 1] - 1);
        return true;
}

__noinline int v8_search_part(__u32 stage_index, __u64 offset) {
        for (int i = 0; i < V8_RUNS_PER_PART; i++)
                if (!v8_search_run(stage_index, offset + i * V8_RUN_BYTES))
                        return false;
        return true;
}

static __always_inline __u32 v8_find_offsets(struct task_struct *task, __u32 pid) {
        const struct process_hint *hint = bpf_map_lookup_elem(&hints, &pid);
        __u64 program = task_executable(task);
        const __u32 *known = bpf_map_lookup_elem(&v8_programs, &program);

        if (!hint || !hint->v8_offsets)
                return known ? *known : 0;
        if (!known || *known != hint->v8_offsets)
                bpf_map_update_elem(&v8_programs, &program, &hint->v8_offsets, BPF_ANY);
        return hint->v8_offsets;
}

/* Adds the payload to a stage that has the rest of the user stack. */
__noinline int v8_copy(__u32 stage_index) {
        struct task_struct *task = (void *) bpf_get_current_task();
        struct stage *stage = stage_at(stage_index);
        __u32 offsets = stage ? v8_find_offsets(task, stage->sample.task.pid) : 0;

        if (!stage || !offsets)
                return 0;

        struct v8_walk *walk = (struct v8_walk *) stage->scratch;
        const __u64 *registers = stage->user.registers, part_bytes = V8_RUNS_PER_PART * V8_RUN_BYTES;
        __u64 start = stack_size_bytes(&stage->user) - sizeof(stage->user);
        *walk = (struct v8_walk){ .offsets.all = offsets, .start = start };

        /* The innermost function may have no frame. */
        v8_add_call(stage_index, registers[REGISTER_FP], registers[REGISTER_PC]);
        v8_add_call(stage_index, registers[REGISTER_FP], user_word(registers[REGISTER_SP]) - 1);
        for (__u64 offset = 0; offset < RECORD_STACK_MAX_BYTES; offset += part_bytes)
                if (!v8_search_part(stage_index, offset))
                        break;

        OPAQUE(start);
        if (start > STAGE_TAIL_BYTES)
                return 0;

        struct record_v8 *record = (struct record_v8 *) (stage->tail + (start & ~7ULL));
        *record = (struct record_v8){ .thread = BPF_CORE_READ(task, start_boottime), .offsets = offsets };
        if (v8_is_object(registers[V8_REGISTER_CALLEE]))
                v8_identify(&record->callee, registers[V8_REGISTER_CALLEE], walk->offsets);
        stage->user.runtime = RUNTIME_V8;
        stage->user.payload_bytes = sizeof(struct record_v8) + walk->n_calls * sizeof(struct v8_call);
        return 1;
}
