/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Finds the stacks of a thread that runs Go. */
#pragma once

#include "bpf/stack-ranges.h"

/* Fields of the Go runtime's `g` and `m`, which have not moved since Go 1.5. */
#define G_STACK_LOW 0
#define G_STACK_HIGH 8
#define G_M 48
#define G_SAVED_SP 56
#define M_G0 0

static __always_inline __u64 go_running(struct task_struct *task, const __u64 *registers, __s32 offset) {
#if defined(__TARGET_ARCH_x86)
        return user_word(thread_register(task) + offset);
#else
        return registers[28]; /* where C code may have put anything */
#endif
}

/* A goroutine knows where its stack ends. The runtime and C code run on the thread's own, mostly on behalf of one.
 * Returns 0 if the thread runs no Go. */
__noinline int go_copy_stacks(__u32 stage_index) {
        struct task_struct *task = (void *) bpf_get_current_task();
        struct stage *stage = stage_at(stage_index);
        const struct process_hint *hint = stage ? bpf_map_lookup_elem(&hints, &stage->sample.task.pid) : NULL;

        if (!stage || !hint || !hint->go_curg_offset)
                return 0;

        __u64 running = go_running(task, stage->user.registers, hint->go_g_offset), m = user_word(running + G_M);
        if (!m || user_word(user_word(m + M_G0) + G_M) != m)
                return 0;

        __u64 served = user_word(m + hint->go_curg_offset);
        __u64 sp = stage->user.registers[REGISTER_SP], top = user_word(running + G_STACK_HIGH);
        if (sp >= top || sp < user_word(running + G_STACK_LOW))
                top = 0;
        if (served != running)
                top = stack_top(task, sp) ?: top;
        else if (!top) /* it calls the vDSO on the thread's stack, and only frame pointers lead back */
                top = sp + PAGE_BYTES, stage->user.flags |= USER_STACK_UNBOUNDED;
        stack_copy_range(stage_index, false, sp, top);

        if (served && served != running && (sp = user_word(served + G_SAVED_SP))) {
                stage->user.flags |= USER_STACK_COROUTINE;
                stack_copy_range(stage_index, true, sp - 8 + RED_ZONE_BYTES, user_word(served + G_STACK_HIGH));
        }
        return 1;
}
