/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* All that the programs know about a processor architecture. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/record.h"

/* Why a thread is in the kernel. */
struct system_call {
        __u64 arguments[4];
        int number;   /* negative for a 32-bit program's */
        bool is_call; /* else it is an interrupt or a fault */
        bool is_futex;
};

#if defined(__TARGET_ARCH_x86)

/* Below the stack pointer: an epilogue's rules still point at what it has popped. */
#define RED_ZONE_BYTES 128

/* The kernel's ucontext on a signal stack: its alignment, and where it holds that stack's base and the old pointer. */
#define UCONTEXT_ALIGNMENT 16
#define UCONTEXT_STACK_BASE 16
#define UCONTEXT_SP 160

/* From the thread pointer: the words that hold glibc's first values of pthread_setspecific(), the pointer to musl's,
 * and how far below it a pthread_t may point. */
#define GLIBC_SPECIFICS 0x310
#define MUSL_SPECIFICS_POINTER 0x80
#define SPECIFICS_WORDS 64
#define PTHREAD_BELOW_MAX_BYTES 0
/* From the thread pointer too: the pointer to the vector of each module's thread-local variables. */
#define TLS_VECTOR_POINTER 8
/* The way that thread-local variables lie from it. */
#define THREAD_LOCALS_STRIDE (-8L)

#define REGS_PC(regs) ((regs)->rip)
#define REGS_SP(regs) ((regs)->rsp)
#define REGS_ARGUMENTS(regs) \
        { (regs)->rdi, (regs)->rsi, (regs)->rdx, (regs)->rcx }
#define REGS_RESULT(regs) ((regs)->rax)
#define REGS_IN_KERNEL(regs) (((regs)->cs & 3) == 0)
#define REGS_ARE_32_BIT(regs) (((regs)->cs & 0xffff) == 0x23)

static __always_inline void registers_by_dwarf_number(__u64 *to, const bpf_user_pt_regs_t *regs) {
        to[0] = regs->rax, to[1] = regs->rdx, to[2] = regs->rcx, to[3] = regs->rbx;
        to[4] = regs->rsi, to[5] = regs->rdi, to[6] = regs->rbp, to[7] = regs->rsp;
        to[8] = regs->r8, to[9] = regs->r9, to[10] = regs->r10, to[11] = regs->r11;
        to[12] = regs->r12, to[13] = regs->r13, to[14] = regs->r14, to[15] = regs->r15;
        to[REGISTER_PC] = regs->rip;
}

static __always_inline __u64 thread_register(struct task_struct *task) {
        return BPF_CORE_READ(task, thread.fsbase);
}

/* The C library's thread pointer, or 0. It points at itself, unlike one that a runtime has set up. */
static __always_inline __u64 thread_pointer(struct task_struct *task) {
        __u64 pointer = thread_register(task), self = 0;

        if (pointer)
                bpf_probe_read_user(&self, sizeof(self), (void *) pointer);
        return self == pointer ? pointer : 0;
}

__attribute__((unused)) static __noinline void system_call_read(struct task_struct *task, struct system_call *call) {
        const __u64 futex = 202, futex_32_bit = 240, futex_time64_32_bit = 422;
        bpf_user_pt_regs_t regs;

        bpf_probe_read_kernel(&regs, sizeof(regs), (void *) bpf_task_pt_regs(task));
        if (REGS_ARE_32_BIT(&regs))
                *call = (struct system_call){
                        { (__u32) regs.rbx, (__u32) regs.rcx, (__u32) regs.rdx, (__u32) regs.rsi },
                        .number = -1,
                        .is_futex = regs.orig_rax == futex_32_bit || regs.orig_rax == futex_time64_32_bit
                };
        else
                *call = (struct system_call){ { regs.rdi, regs.rsi, regs.rdx, regs.r10 },
                                              .number = (int) regs.orig_rax,
                                              .is_futex = regs.orig_rax == futex };
        call->is_call = (int) regs.orig_rax >= 0;
}

#elif defined(__TARGET_ARCH_arm64)

#define RED_ZONE_BYTES 0

#define UCONTEXT_ALIGNMENT 16
#define UCONTEXT_STACK_BASE 16
#define UCONTEXT_SP 432

/* Here a thread's descriptor ends at the thread pointer, and the values lie 0x110 bytes into it. glibc's has from
 * 0x6f0 bytes up to 0x7c0, which is in 2.35. */
#define GLIBC_SPECIFICS (0x110 - 0x7c0)
#define MUSL_SPECIFICS_POINTER (-0x58)
#define SPECIFICS_WORDS 88
#define PTHREAD_BELOW_MAX_BYTES 0x800
#define TLS_VECTOR_POINTER 0 /* glibc's */
#define THREAD_LOCALS_STRIDE 8L

#define REGS_PC(regs) ((regs)->pc)
#define REGS_SP(regs) ((regs)->sp)
#define REGS_ARGUMENTS(user) \
        { (user)->regs[0], (user)->regs[1], (user)->regs[2], (user)->regs[3] }
#define REGS_RESULT(user) ((user)->regs[0])
#define REGS_IN_KERNEL(regs) (((regs)->pstate & 0xf) != 0)
#define REGS_ARE_32_BIT(regs) (((regs)->pstate & 0x10) != 0)

static __always_inline void registers_by_dwarf_number(__u64 *to, const bpf_user_pt_regs_t *regs) {
        __builtin_memcpy(to, regs, REGISTER_COUNT * sizeof(*to));
}

static __always_inline __u64 thread_register(struct task_struct *task) {
        return BPF_CORE_READ(task, thread.uw.tp_value);
}

static __always_inline __u64 thread_pointer(struct task_struct *task) {
        return thread_register(task);
}

__attribute__((unused)) static __noinline void system_call_read(struct task_struct *task, struct system_call *call) {
        const struct pt_regs___arm64 *regs = (void *) bpf_task_pt_regs(task);
        const int futex = 98, number = BPF_CORE_READ(regs, syscallno);

        bpf_probe_read_kernel(call->arguments, sizeof(call->arguments), regs);
        call->number = BPF_CORE_READ(regs, pstate) & 0x10 ? -1 : number;
        call->is_call = number >= 0;
        call->is_futex = number == futex;
}

#endif
