/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Copies the current thread's user registers and the used part of its stack. The resolver unwinds them. */
#pragma once

#include "bpf/probes.h"
#include "bpf/runtimes/runtimes.h"

/* Fills the stage's record_user_stack with the registers alone. In the kernel, they are those that entered it. */
__noinline int stack_copy_registers(__u32 stage_index) {
        struct stage *stage = stage_at(stage_index);
        bpf_user_pt_regs_t regs;

        if (!stage)
                return 0;
        bpf_probe_read_kernel(&regs, sizeof(regs), (void *) bpf_task_pt_regs(bpf_get_current_task_btf()));
        registers_by_dwarf_number(stage->user.registers, &regs);
        stage->user.flags = REGS_ARE_32_BIT(&regs) ? USER_STACK_32_BIT : 0;
        stack_clear(&stage->user);
        return 0;
}

/* Adds the stack to the registers. The stage's sample already describes the task. */
__noinline int stack_copy(__u32 stage_index) {
        struct task_struct *task = (void *) bpf_get_current_task();
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return 0;

        __u64 alternate = BPF_CORE_READ(task, sas_ss_sp), alternate_bytes = BPF_CORE_READ(task, sas_ss_size);
        __u64 sp = stage->user.registers[REGISTER_SP];
        __u32 second = sp - alternate < alternate_bytes;

        if (second) {
                stack_copy_range(stage_index, false, sp, alternate + alternate_bytes);
                sp = signal_interrupted_sp(stage, stage_index, alternate, alternate_bytes);
        }
        if (main_stack_top(task) - sp <= MAIN_STACK_REACH_BYTES)
                stage->user.flags |= USER_STACK_MAIN;
        if (sp && (second || !runtimes_copy_stacks(stage_index)))
                stack_copy_range(stage_index, second, sp, stack_top(task, sp));
        if (stage->user.flags & (USER_STACK_TRUNCATED | USER_STACK_UNBOUNDED) &&
            !(stage->user.flags & USER_STACK_32_BIT))
                stack_copy_chain(stage_index);
        probes_undo(stage_index);
        return 0;
}
