/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Finds the threads that were asleep before anyone looked, and reads their stacks from outside. Reading another
 * process's memory can sleep, and needs Linux 5.18; without `reads_memory` there are only kernel stacks. */
#pragma once

#include "bpf/waits/wait.h"

#define SCAN_AGAIN 1

/* The daemon sets this before a scan: when the sleepers that it finds count from. */
__u64 asleep_since_ns;

/* As stack_top(). Go's thread pointer cannot be told from a C library's here, which only makes the copy longer. */
static __always_inline __u64 scan_stack_top(struct task_struct *task, __u64 sp) {
        __u64 top = stack_top(task, sp) ?: thread_register(task);

        return top - sp <= MAIN_STACK_REACH_BYTES ? top : 0;
}

static __always_inline void scan_copy_stack(struct stage *stage, struct task_struct *task) {
        __u64 sp = stage->user.registers[REGISTER_SP], top = scan_stack_top(task, sp);
        __u64 start = (sp - RED_ZONE_BYTES) & ~7ULL, end = (top ?: sp + RECORD_UNBOUNDED_STACK_BYTES) & ~7ULL;

        if (!top)
                stage->user.flags |= USER_STACK_UNBOUNDED;
        if (end - start > RECORD_STACK_MAX_BYTES) {
                end = start + RECORD_STACK_MAX_BYTES;
                stage->user.flags |= USER_STACK_TRUNCATED;
        }

        /* In memory, the verifier does not tell the loop's paths apart. */
        volatile __u64 *done = &stage->user.ranges[0].size_bytes;
        stage->user.ranges[0].address = start;
        for (int i = 0; i <= RECORD_STACK_MAX_BYTES / PAGE_BYTES; i++) {
                __u64 offset = *done, size = PAGE_BYTES - (start + offset) % PAGE_BYTES;

                if (size > end - start - offset)
                        size = end - start - offset;
                OPAQUE(size);
                OPAQUE(offset);
                if (size == 0 || size > PAGE_BYTES || offset > RECORD_STACK_MAX_BYTES ||
                    bpf_copy_from_user_task(stage->tail + offset, size, (void *) (start + offset), task, 0) < 0)
                        break;
                *done += size;
        }
}

static __always_inline void scan_add_kernel_stack(struct stage *stage, struct task_struct *task) {
        const __u64 max_bytes = RECORD_KERNEL_FRAMES_MAX * sizeof(__u64);
        __u64 offset = stage->sample.user_bytes;

        OPAQUE(offset);
        if (offset > sizeof(stage->user) + STAGE_TAIL_BYTES - max_bytes)
                return;

        long n = bpf_get_task_stack(task, (void *) &stage->user + (offset & ~7ULL), max_bytes, 0);
        stage->sample.n_kernel = n > 0 ? (__u64) n / sizeof(__u64) : 0;
}

static __noinline void scan_copy_registers(struct stage *stage, struct task_struct *task) {
        bpf_user_pt_regs_t regs;

        bpf_probe_read_kernel(&regs, sizeof(regs), (void *) bpf_task_pt_regs(task));
        registers_by_dwarf_number(stage->user.registers, &regs);
        stage->user.flags = REGS_ARE_32_BIT(&regs) ? USER_STACK_32_BIT : 0;
        stack_clear(&stage->user);
}

static __always_inline bool scan_send_stack(struct task_struct *task, __u64 address, __u64 key, bool reads_memory) {
        __u32 stage_index = site_has_room() ? stage_claim() : NO_STAGE;
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return false;
        site_describe_task(stage_index, address, key);
        if (task_has_program(task) && !(task->flags & PF_NO_USER_CODE)) {
                scan_copy_registers(stage, task);
                if (reads_memory)
                        scan_copy_stack(stage, task);
                else
                        stage->user.flags |= USER_STACK_SKIPPED;
                stage->sample.user_bytes = stack_size_bytes(&stage->user);
        }
        scan_add_kernel_stack(stage, task);
        sample_send(stage_index);
        return true;
}

/* The lock may have changed hands since the wait began. A futex that is waited on at 0 has no owner. */
static __always_inline void scan_read_words(struct wait *wait, struct task_struct *task) {
        __u64 now_ns = bpf_ktime_get_boot_ns(), start_ns = wait->start_ns;
        __u32 words[WAIT_FUTEX_WORDS];

        if (wait->type != WAIT_FUTEX || (wait->words_ns && !wait->words[0]) ||
            bpf_copy_from_user_task(words, sizeof(words), (void *) wait->lock.address, task, 0) < 0 ||
            *(volatile __u64 *) &wait->start_ns != start_ns)
                return;
        __builtin_memcpy(wait->words, words, sizeof(words));
        wait->words_ns = now_ns;
}

/* The field's size has changed. */
static __always_inline bool task_is_on_cpu(struct task_struct *task) {
        return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

/* Changes when the task runs, and is odd while it does. */
static __always_inline __u64 task_progress(struct task_struct *task) {
        return 2 * (BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw)) + task_is_on_cpu(task);
}

static __always_inline int scan_task(struct task_struct *task, bool reads_memory) {
        __u64 progress = task_progress(task), address;
        __u32 state = task->__state, id = task->pid;
        struct sleep sleep = {};

        if (!state || state & TASK_DEAD || progress % 2)
                return 0;

        /* The verifier lets a pointer become a number only by way of memory. */
        struct task_struct *pointer = task;
        bpf_probe_read_kernel(&address, sizeof(address), &pointer);

        __u64 identity = task_identity(task);
        __u32 wants = task_wanted(address, identity);
        if (!wants)
                return 0;
        sleep_read(&sleep, task, state);

        struct wait_thread *thread = sleep_is_wanted(task, state, &sleep, wants) ? thread_add(id) : NULL;
        if (!thread)
                return 0;

        struct wait *wait = &thread->sleep;
        if (!wait->start_ns || wait->flags & WAIT_NO_STACK) {
                __u64 key = hash_add(identity, progress);
                void *detail_address = call_detail_address(&sleep.call, sleep.class);
                union call_detail detail = {};

                if (reads_memory && detail_address)
                        bpf_copy_from_user_task(&detail, sizeof(detail), detail_address, task, 0);
                if (!scan_send_stack(task, address, key, reads_memory))
                        return SCAN_AGAIN;
                if (task_progress(task) != progress)
                        return 0;
                if (!wait->start_ns) {
                        wait_prepare(wait, address, identity, sleep.type);
                        if (sleep.type == WAIT_FUTEX)
                                wait_set_futex(wait, task, &sleep.call);
                        else
                                wait_set_call(wait, address, &sleep, &detail);
                        thread->runtime_ns = task_runtime_ns(task);
                        wait->cpu = 0;
                        wait->start_ns = asleep_since_ns;
                }
                wait->site = key;
                wait->flags &= ~WAIT_NO_STACK;

                /* It ran meanwhile, so what was written may be of neither wait. */
                if (task_progress(task) != progress)
                        wait->start_ns = 0;
        }
        thread->wants = wants;
        if (reads_memory)
                scan_read_words(wait, task);
        return 0;
}
