/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The sizes of processes, the victims of the OOM killer, and the stacks that first touch pages. */
#pragma once

#include "bpf/memory/draw.h"
#include "bpf/memory/pages.h"
#include "bpf/sample.h"

#define SIGKILL 9
#define SEND_SIG_PRIV 1

#define GFP_HIGHMEM 0x2
#define GFP_MOVABLE 0x8
#define GFP_WRITE 0x1000
#define GFP_NORETRY 0x10000
#define GFP_NOMEMALLOC 0x80000

/* Most processes end before they hold this much, and their stacks would cost more than all the rest. */
#define FOLLOWED_FROM_BYTES (1024 * 1024)

/* Leaves out the kernel's own pages, and most of the page cache: writes, and readahead. */
static __always_inline bool may_be_anonymous(__u32 flags) {
        return (flags & (GFP_HIGHMEM | GFP_MOVABLE | GFP_WRITE)) == (GFP_HIGHMEM | GFP_MOVABLE) &&
               (flags & (GFP_NORETRY | GFP_NOMEMALLOC)) != GFP_NORETRY;
}

/* To name the stacks of the resolver, it would take more memory, with more stacks. */
static __always_inline bool task_is_ours(struct task_struct *task) {
        return task_pid(task) == memory_settings.daemon_pid ||
               (memory_settings.daemon_pid > 1 &&
                task_pid(BPF_CORE_READ(task, real_parent)) == memory_settings.daemon_pid);
}

/* Returns the value for the sample of its stack, or 0 if it gets none. */
__noinline __u64 allocation_draw(__u64 head, __u32 order) {
        struct task_struct *task = (void *) bpf_get_current_task();
        __u64 anon_bytes = mm_size_bytes(BPF_CORE_READ(task, mm), SIZE_OF_ANON), now_ns = bpf_ktime_get_boot_ns();
        struct followed_page followed = { now_ns ^ (__u64) bpf_get_smp_processor_id() << 50, now_ns, head,
                                          task_pid(task), .exec_id = BPF_CORE_READ(task, self_exec_id) };

        if (!followed.pid || !task_has_program(task) || (order == 0 && anon_bytes < FOLLOWED_FROM_BYTES) ||
            task_is_ours(task))
                return 0;

        int run_shift = page_draw(anon_bytes, now_ns);
        if (run_shift == NOT_DRAWN)
                return 0;
        followed.weight_shift = memory_settings.page_shift + memory_settings.block_shift + run_shift;
        allocation_follow(head, order, &followed);
        return followed.touch;
}

/* The kernel stack tells the daemon of a page that only takes another's place. */
SEC("raw_tp/mm_page_alloc")
int on_page_alloc(struct bpf_raw_tracepoint_args *context) {
        __u64 head = context->args[0], touch;
        __u32 order = context->args[1];

        if (head && may_be_anonymous(context->args[2]) && allocation_is_followed(head, order) &&
            (touch = allocation_draw(head, order)))
                sample_take(context, memory_settings.stream, touch, 1, true);
        return 0;
}

SEC("raw_tp/mm_page_free")
int on_page_free(struct bpf_raw_tracepoint_args *context) {
        if (allocation_is_followed(context->args[0], context->args[1]))
                allocation_follow(context->args[0], context->args[1], NULL);
        return 0;
}

/* Run by the daemon, not attached. */
SEC("raw_tp")
int list_pages(void *context) {
        pages_send(0);
        return 0;
}

/* A process whose main thread has ended is told of by each of the others. */
SEC("iter/task")
int list_sizes(struct bpf_iter__task *context) {
        struct task_struct *task = context->task;
        __u64 address;

        /* A global function takes only what the verifier holds to be a number. */
        if (task && (task->pid == task->tgid || !task->group_leader->mm) && task_has_program(task) &&
            bpf_probe_read_kernel(&address, sizeof(address), &task) == 0)
                size_send(address, false);
        return 0;
}

/* The task that the kernel last killed on each CPU. */
struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, 1);
        __type(key, __u32);
        __type(value, __u64);
} last_killed SEC(".maps");

/* The OOM killer sends its signal and then marks the victim, under one spin lock. The mark alone would not do: old
 * kernels give only a thread's ID with it, and all also mark tasks that were exiting anyway. */
SEC("raw_tp/signal_generate")
int on_signal(struct bpf_raw_tracepoint_args *context) {
        if ((int) context->args[0] == SIGKILL && context->args[1] == SEND_SIG_PRIV)
                bpf_map_update_elem(&last_killed, &(__u32){ 0 }, &(__u64){ context->args[2] }, BPF_ANY);
        return 0;
}

/* The victim cannot drop its memory before this returns. */
static __always_inline int victim_send(__u64 marked, bool with_pages) {
        __u64 *killed = bpf_map_lookup_elem(&last_killed, &(__u32){ 0 });

        if (!killed)
                return 0;

        struct task_struct *task = (void *) *killed;
        __u32 pid = task_pid(task);
        *killed = 0;
        if (!pid || (marked != (__u64) task && marked != (__u32) BPF_CORE_READ(task, pid)))
                return 0;
        if (with_pages)
                pages_send(pid);
        return size_send((__u64) task, true);
}

/* One of these two is loaded. */
SEC("raw_tp/mark_victim")
int on_victim(struct bpf_raw_tracepoint_args *context) {
        return victim_send(context->args[0], false);
}

SEC("raw_tp/mark_victim")
int on_victim_with_pages(struct bpf_raw_tracepoint_args *context) {
        return victim_send(context->args[0], true);
}
