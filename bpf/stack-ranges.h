/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Copying parts of the current thread's user memory into a stage, for bpf/stack.h and for the runtimes. */
#pragma once

#include "bpf/arch.h"
#include "bpf/output.h"

/* The kernel maps nothing else this near below the main stack. */
#define MAIN_STACK_REACH_BYTES (128 << 20)
#define THREAD_STACK_REACH_BYTES (8 << 20)
/* A signal frame holds all vector registers, and lies at the top of the alternate stack. */
#define SIGNAL_FRAME_MAX_BYTES (16 * 1024)
#define SIGNAL_SEARCH_STEPS 64
#define HINTS_MAX 4096

struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, HINTS_MAX);
        __type(key, __u32);
        __type(value, struct process_hint);
} hints SEC(".maps");

/* 0 if it cannot be read. */
static __always_inline __u64 user_word(__u64 address) {
        __u64 word;

        bpf_probe_read_user(&word, sizeof(word), (void *) address);
        return word;
}

static __always_inline __u64 main_stack_top(struct task_struct *task) {
        return BPF_CORE_READ(task, mm, start_stack) + 2 * sizeof(__u64);
}

/* Where the stack that holds `sp` ends, or 0 if nothing tells. A C library puts the thread pointer just above it. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp) {
        __u64 top = main_stack_top(task);

        if (top - sp <= MAIN_STACK_REACH_BYTES)
                return top;
        top = thread_pointer(task);
        return top && top - sp <= THREAD_STACK_REACH_BYTES ? top : 0;
}

/* Copies up to the end of a page. Returns how much that is, negated if it could not be read. */
__noinline long stack_copy_page(__u32 stage_index, __u64 offset, __u64 address, __u64 end) {
        __u64 size = PAGE_BYTES - address % PAGE_BYTES;
        struct stage *stage = stage_at(stage_index);

        if (size > end - address)
                size = end - address;
        OPAQUE(size);
        OPAQUE(offset);
        if (!stage || size > PAGE_BYTES || offset > RECORD_STACK_MAX_BYTES)
                return 0;
        return bpf_probe_read_user(stage->tail + offset, size, (void *) address) == 0 ? (long) size : -(long) size;
}

/* A page that was never touched cannot be read from here, but does not end the stack. Returns the size up to the last
 * page that could be. */
__noinline __u64 stack_copy_pages(__u32 stage_index, __u64 offset, __u64 start, __u64 end) {
        volatile __u64 done = 0, readable = 0; /* in memory, the verifier does not tell the loop's paths apart */

        for (int i = 0; i <= RECORD_STACK_MAX_BYTES / PAGE_BYTES && start + done < end; i++) {
                long n = stack_copy_page(stage_index, offset + done, start + done, end);
                long failed = n >> 63;

                OPAQUE(failed);
                done += (n ^ failed) - failed;
                readable = (readable & failed) | (done & ~failed);
        }
        return readable;
}

/* Fills the first range or the second with the stack from `sp` to `top`, which is 0 if it is not known. */
__noinline int stack_copy_range(__u32 stage_index, __u32 second, __u64 sp, __u64 top) {
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return 0;

        __u64 offset = second ? stage->user.ranges[0].size_bytes : 0;
        __u64 start = (sp - RED_ZONE_BYTES) & ~7ULL;
        __u64 size = ((top ?: sp + RECORD_UNBOUNDED_STACK_BYTES) - start) & ~7ULL;
        if (!top)
                stage->user.flags |= USER_STACK_UNBOUNDED;
        if (size > RECORD_STACK_MAX_BYTES - offset) {
                size = RECORD_STACK_MAX_BYTES - offset;
                stage->user.flags |= USER_STACK_TRUNCATED;
        }

        OPAQUE(size);
        if (second || size > RECORD_STACK_MAX_BYTES || bpf_probe_read_user(stage->tail, size, (void *) start) < 0)
                size = stack_copy_pages(stage_index, offset, start, start + size);
        if (second)
                stage->user.ranges[1].address = start, stage->user.ranges[1].size_bytes = size;
        else
                stage->user.ranges[0].address = start, stage->user.ranges[0].size_bytes = size;
        return 0;
}

/* Looks through part of the copied alternate stack, downwards from `offset`, for a ucontext that names that stack and
 * came from another. Returns the stack pointer that the signal interrupted, or 0. */
__noinline __u64 signal_search(__u32 stage_index, __u64 offset, __u64 base, __u64 size) {
        struct stage *stage = stage_at(stage_index);

        for (int i = 0; stage && i < SIGNAL_SEARCH_STEPS; i++, offset -= UCONTEXT_ALIGNMENT) {
                __u64 at = offset;

                OPAQUE(at);
                if (at > RECORD_STACK_MAX_BYTES)
                        break;

                const __u64 *words = (const __u64 *) (stage->tail + (at & ~7ULL));
                __u64 sp = words[UCONTEXT_SP / 8];
                if (words[UCONTEXT_STACK_BASE / 8] == base && sp - base >= size)
                        return sp;
        }
        return 0;
}

static __always_inline __u64 signal_interrupted_sp(struct stage *stage, __u32 stage_index, __u64 base, __u64 size) {
        __u64 start = stage->user.ranges[0].address, end = start + stage->user.ranges[0].size_bytes;
        __u64 offset = ((end - UCONTEXT_SP - 8) & -UCONTEXT_ALIGNMENT) - start, sp = 0;
        const __u64 stride = SIGNAL_SEARCH_STEPS * UCONTEXT_ALIGNMENT;

        for (__u64 searched = 0; !sp && searched < SIGNAL_FRAME_MAX_BYTES; searched += stride)
                sp = signal_search(stage_index, offset - searched, base, size);
        return sp;
}

/* Walks the frame pointers, for code with no unwind tables whose stack goes on past the copy. */
__noinline int stack_copy_chain(__u32 stage_index) {
        struct stage *stage = stage_at(stage_index);
        __u32 n = 0;

        if (!stage)
                return 0;

        __u64 offset = stage->user.ranges[0].size_bytes + stage->user.ranges[1].size_bytes;
        __u64 fp = stage->user.registers[REGISTER_FP];
        OPAQUE(offset);
        if (offset > RECORD_STACK_MAX_BYTES)
                return 0;

        struct chain_link *links = (struct chain_link *) (stage->tail + (offset & ~7ULL));
        for (; n < RECORD_CHAIN_MAX; n++) {
                if (!fp || fp % 8 || bpf_probe_read_user(&links[n], sizeof(*links), (void *) fp) < 0)
                        break;
                fp = links[n].next_fp;
        }
        stage->user.n_chain = n;
        return 0;
}

static __always_inline __u32 stack_size_bytes(const struct record_user_stack *user) {
        return sizeof(*user) + user->ranges[0].size_bytes + user->ranges[1].size_bytes +
               user->n_chain * sizeof(struct chain_link) + user->payload_bytes;
}

static __always_inline void stack_clear(struct record_user_stack *user) {
        __builtin_memset(user->ranges, 0, sizeof(user->ranges));
        user->n_chain = 0;
        user->runtime = RUNTIME_NONE;
        user->payload_bytes = 0;
}
