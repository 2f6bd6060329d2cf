/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Takes the marks of anyone's uprobes out of a copied stack. A probed instruction runs from a slot in a page of the
 * kernel's, and a return probe replaces a return address with that of a trampoline at the start of the page. */
#pragma once

#include "bpf/stack-ranges.h"

#define RETURN_PROBES_MAX 64 /* the kernel's limit for a thread */
#define PROBE_SLOT_BYTES 128
/* Since Linux 6.11 the trampoline pushes three words and makes a system call, which puts the return address in the
 * first. */
#define TRAMPOLINE_PUSHES_BYTES 24
#define TRAMPOLINE_AFTER_SYSCALL 13

/* On x86-64, the stack pointer that the kernel notes at a function's entry is where its return address lies. */
__noinline int probe_restore_return(__u32 stage_index, __u64 address, __u64 trampoline, __u64 return_address) {
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return 0;

        __u64 offset = address - stage->user.ranges[0].address;
        if (offset >= stage->user.ranges[0].size_bytes) {
                offset = address - stage->user.ranges[1].address;
                if (offset >= stage->user.ranges[1].size_bytes)
                        return 0;
                offset += stage->user.ranges[0].size_bytes;
        }
        OPAQUE(offset);
        if (offset > RECORD_STACK_MAX_BYTES)
                return 0;

        __u64 *word = (__u64 *) (stage->tail + (offset & ~7ULL));
        if (*word == trampoline)
                *word = return_address;
        return 0;
}

__noinline int probes_undo(__u32 stage_index) {
#if defined(__TARGET_ARCH_x86)
        struct task_struct *task = (void *) bpf_get_current_task();
        struct uprobe_task *utask = bpf_core_field_exists(task->utask) ? BPF_CORE_READ(task, utask) : NULL;
        struct stage *stage = stage_at(stage_index);

        if (!utask || !stage)
                return 0;

        __u64 trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
        __u64 slot = BPF_CORE_READ(utask, xol_vaddr), *registers = stage->user.registers;
        struct return_instance *instance = BPF_CORE_READ(utask, return_instances);
        __u64 caller_sp = BPF_CORE_READ(instance, stack) + sizeof(__u64);

        if (registers[REGISTER_PC] - slot < PROBE_SLOT_BYTES)
                registers[REGISTER_PC] += BPF_CORE_READ(utask, vaddr) - slot;
        else if (registers[REGISTER_PC] - trampoline < PROBE_SLOT_BYTES &&
                 caller_sp - registers[REGISTER_SP] <= TRAMPOLINE_PUSHES_BYTES) {
                registers[REGISTER_PC] = BPF_CORE_READ(instance, orig_ret_vaddr);
                registers[REGISTER_SP] = caller_sp;
        } else if (registers[REGISTER_PC] - trampoline == TRAMPOLINE_AFTER_SYSCALL) {
                registers[REGISTER_SP] += TRAMPOLINE_PUSHES_BYTES;
                registers[REGISTER_PC] = user_word(registers[REGISTER_SP] - sizeof(__u64));
        }

        for (int i = 0; i < RETURN_PROBES_MAX && instance; i++, instance = BPF_CORE_READ(instance, next))
                probe_restore_return(stage_index, BPF_CORE_READ(instance, stack), trampoline,
                                     BPF_CORE_READ(instance, orig_ret_vaddr));
#endif
        return 0;
}
