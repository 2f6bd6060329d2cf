// SPDX-License-Identifier: MIT OR GPL-2.0
/* The programs that are loaded for as long as the daemon runs. */
#include "bpf/memory/programs.h"
#include "bpf/tick.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, 1);
        __type(key, __u32);
        __type(value, struct clock);
} window_clock SEC(".maps");

/* The attachment's cookie is the period of samples. Returning 0 keeps perf from writing a sample of its own. */
SEC("perf_event")
int on_sample(struct bpf_perf_event_data *context) {
        struct clock *clock = bpf_map_lookup_elem(&window_clock, &(__u32){ 0 });
        __u32 cpu = bpf_get_smp_processor_id();

        if (!clock || !clock_tick(clock, sample_event(context), bpf_get_attach_cookie(context), false))
                return 0;

        bool is_busy = !sample_is_idle(context);
        __u64 n_lost = clock_sample(clock, context, STREAM_WINDOW, is_busy);

        if (is_busy)
                count_many(COUNTER_WINDOW_BUSY(cpu), 1 + clock->n_made_up);
        if (n_lost)
                count_many(COUNTER_WINDOW_SKIPPED(cpu), n_lost);
        return 0;
}

static __always_inline bool exec_send(struct stage *stage, __u32 stage_index, struct task_struct *task) {
        __u64 start = BPF_CORE_READ(task, mm, arg_start), size = BPF_CORE_READ(task, mm, arg_end) - start;
        __u64 cgroup = cgroup_announce(stage_index, (__u64) task);
        struct record_exec *exec = &stage->exec;

        exec->header = header_now(RECORD_EXEC);
        task_describe(&exec->task, task, cgroup);
        exec->truncated = size > RECORD_CMDLINE_MAX_BYTES;
        OPAQUE(size);
        if (size > RECORD_CMDLINE_MAX_BYTES)
                size = RECORD_CMDLINE_MAX_BYTES;
        if (bpf_probe_read_user(exec->cmdline, size, (void *) start) < 0)
                size = 0;
        exec->cmdline_bytes = size;

        /* The kernel has put the path right after the environment. */
        long n = bpf_probe_read_user_str(exec->cmdline + size, RECORD_PATH_MAX_BYTES,
                                         (void *) BPF_CORE_READ(task, mm, env_end));
        exec->path_bytes = n > 0 ? n : 0;
        size += exec->path_bytes;
        OPAQUE(size);
        return size <= sizeof(exec->cmdline) &&
               ring_send(exec, __builtin_offsetof(struct record_exec, cmdline) + size, false);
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
