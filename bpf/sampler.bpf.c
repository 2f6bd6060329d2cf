// SPDX-License-Identifier: MIT OR GPL-2.0
/* The programs that are loaded for as long as the daemon runs. */
#include "bpf/sample.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Copying a stack takes less than this for each byte. */
#define COPY_MAX_NS_PER_BYTE 4
#define SKIPPED_TICKS_MAX 8

/* The last sample on this CPU, if it was large enough to take a whole period. */
struct slow_tick {
        __u64 task, time_ns;
};

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, 1);
        __type(key, __u32);
        __type(value, struct slow_tick);
} slow_ticks SEC(".maps");

/* At thousands of Hz, copying a deep stack can outlast the period. The timer then skips ticks, which would count as
 * idle and take from the share of just that thread. Returns how many it has skipped. */
__noinline __u32 ticks_skipped(__u64 now_ns, __u64 period_ns, __u64 copied_bytes) {
        struct slow_tick *last = bpf_map_lookup_elem(&slow_ticks, &(__u32){ 0 });
        __u64 task = bpf_get_current_task();

        if (!last)
                return 0;

        __u64 n_periods = last->task == task ? (now_ns - last->time_ns + period_ns / 2) / period_ns : 0;
        last->task = copied_bytes * COPY_MAX_NS_PER_BYTE >= period_ns ? task : 0;
        last->time_ns = now_ns;
        return n_periods - 1 <= SKIPPED_TICKS_MAX ? n_periods - 1 : 0;
}

/* The attachment's cookie is the period, as the context's grows with skipped ticks on Linux 7.3. Returning 0 keeps perf
 * from writing a sample of its own. */
SEC("perf_event")
int on_sample(struct bpf_perf_event_data *context) {
        __u64 pc = REGS_PC(&context->regs), period = bpf_get_attach_cookie(context), now_ns = bpf_ktime_get_ns();
        __u32 copied_bytes = 0;

        OPAQUE(pc);
        pc = REGS_IN_KERNEL(&context->regs) ? pc : 0;
        if (!sample_is_idle(context))
                copied_bytes = sample_take(context, STREAM_WINDOW, period, pc, true);

        __u32 n_skipped = ticks_skipped(now_ns, period, copied_bytes);
        for (__u32 i = 0; i < n_skipped && i < SKIPPED_TICKS_MAX; i++)
                sample_take(context, STREAM_WINDOW, period, pc, false);
        return 0;
}

static __always_inline bool exec_send(struct stage *stage, __u32 stage_index, struct task_struct *task) {
        __u64 start = BPF_CORE_READ(task, mm, arg_start), size = BPF_CORE_READ(task, mm, arg_end) - start;
        __u64 cgroup = cgroup_announce(stage_index, (__u64) task);
        struct record_exec *exec = &stage->exec;

        exec->header = header_now(RECORD_EXEC);
        task_describe(&exec->task, task, cgroup);
        exec->truncated = size > sizeof(exec->cmdline);
        OPAQUE(size);
        if (size > sizeof(exec->cmdline))
                size = sizeof(exec->cmdline);
        if (bpf_probe_read_user(exec->cmdline, size, (void *) start) < 0)
                size = 0;
        exec->cmdline_bytes = size;
        return ring_send(exec, __builtin_offsetof(struct record_exec, cmdline) + size, false);
}

/* Side-band records lack the command line, and a short-lived process is gone before /proc could be read. */
SEC("raw_tp/sched_process_exec")
int on_exec(void *context) {
        struct task_struct *task = (void *) bpf_get_current_task();
        __u32 pid = task_pid(task);

        if (!pid)
                return 0;
        bpf_map_delete_elem(&hints, &pid);

        __u32 stage_index = stage_claim();
        struct stage *stage = stage_at(stage_index);
        if (!stage || !exec_send(stage, stage_index, task))
                count(COUNTER_PROCESS_RECORDS_LOST);
        if (stage)
                stage_release(stage);
        return 0;
}

/* Side-band records tell of each thread's end, but not which was the last. */
SEC("raw_tp/sched_process_exit")
int on_exit(void *context) {
        struct task_struct *task = (void *) bpf_get_current_task();

        if (BPF_CORE_READ(task, signal, live.counter) > 0)
                return 0;

        struct record_exit record = { header_now(RECORD_EXIT), .pid = task_pid(task) };
        bpf_map_delete_elem(&hints, &record.pid);
        if (record.pid && !ring_send(&record, sizeof(record), false))
                count(COUNTER_PROCESS_RECORDS_LOST);
        return 0;
}

/* A CPU's events die when it goes offline, even if it is back before the daemon looks. */
SEC("raw_tp/cpuhp_exit")
int on_hotplug(struct bpf_raw_tracepoint_args *context) {
        count(COUNTER_HOTPLUG_STEPS((__u32) context->args[0]));
        return 0;
}

char kernel_name[KERNEL_NAME_MAX_BYTES];

/* Run by the daemon, not attached. Asking the kernel for the few hundred names that a profile needs is cheaper than
 * reading /proc/kallsyms, gives each function's size, and works under kptr_restrict=2. */
SEC("raw_tp")
int name_address(struct bpf_raw_tracepoint_args *context) {
        static const char format[] = "%pS";
        __u64 address = context->args[0];

        return bpf_snprintf(kernel_name, sizeof(kernel_name), format, &address, sizeof(address)) <= 0;
}

__u64 n_uninterruptible;

/* The load average counts these threads, but nothing in /proc does. */
SEC("iter/task")
int count_uninterruptible(struct bpf_iter__task *context) {
        struct task_struct *task = context->task;

        if (task && (task->__state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE)
                n_uninterruptible++;
        return 0;
}
