// SPDX-License-Identifier: MIT OR GPL-2.0
/* The programs that are loaded while someone looks at waits. They hook the scheduler, so they see only the calls that
 * block, and add nothing to any other system call. */
#include "bpf/waits/scan.h"

#define LOCKS_REMEMBERED 4096
/* A waking on another CPU can begin this long before the switch that it undoes. */
#define EARLY_WAKING_NS 1000000

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* When a release was last sent, by a few bits of the lock's address. */
__u64 released_ns[LOCKS_REMEMBERED];

static __always_inline bool kernel_lock_is_awaited(const struct wait_thread *thread) {
        return thread->kernel_lock.start_ns && !thread->kernel_lock.end_ns;
}

static __always_inline bool kernel_lock_only_spins(__u32 flags) {
        return (flags & (KERNEL_LOCK_SPIN | KERNEL_LOCK_MUTEX)) == KERNEL_LOCK_SPIN;
}

static __always_inline void kernel_lock_flush(struct wait_thread *thread) {
        if (thread->kernel_lock.start_ns && thread->kernel_lock.end_ns)
                wait_send(thread, &thread->kernel_lock);
}

/* A tracepoint's arguments lie on the stack that is in use. */
static __always_inline bool on_interrupt_stack(void *context, struct task_struct *task) {
        __u64 base = (__u64) BPF_CORE_READ(task, stack), top;
        void *regs = (void *) bpf_task_pt_regs(task);

        bpf_probe_read_kernel(&top, sizeof(top), &regs);
        return (__u64) context < base || (__u64) context > top;
}

static __always_inline void sleep_end(struct wait_thread *thread, __u64 end_ns) {
        struct wait *wait = &thread->sleep;

        if (!wait->woken_ns && thread->early_waking.time_ns + EARLY_WAKING_NS > wait->start_ns) {
                wait->woken_ns = wait->start_ns;
                wait->waker_site = thread->early_waking.site;
                wait->ending = thread->early_waking.ending;
        }
        wait->end_ns = end_ns;
        wait_send(thread, wait);
}

/* A kernel may fail to report a switch, and count no miss. A thread that leaves the CPU while it is thought to be
 * asleep has run without a break since that sleep ended, so its CPU time says when that was. */
static __always_inline void sleep_end_unreported(struct wait_thread *thread, struct task_struct *task) {
        __u64 end_ns = bpf_ktime_get_boot_ns() - (task_runtime_ns(task) - thread->runtime_ns);
        __u64 earliest_ns = thread->sleep.woken_ns ?: thread->sleep.start_ns;

        sleep_end(thread, end_ns > earliest_ns ? end_ns : earliest_ns);
}

static __always_inline void switch_out(void *context, struct task_struct *task, bool preempted) {
        struct wait_thread *thread = thread_find(task->pid);
        __u32 state = preempted ? 0 : task->__state;
        struct sleep sleep = { .type = WAIT_PREEMPTED };

        if (thread && thread->sleep.start_ns)
                sleep_end_unreported(thread, task);
        if (thread)
                kernel_lock_flush(thread);
        if (state & TASK_DEAD) {
                if (thread)
                        bpf_map_delete_elem(&threads, &(__u32){ task->pid });
                return;
        }

        __u64 identity = task_identity(task);
        __u32 wants = task_wanted(bpf_get_current_task(), identity);
        if (wants && state)
                sleep_read(&sleep, task, state);
        if (!sleep_is_wanted(task, state, &sleep, wants) || !(thread = thread ?: thread_add(task->pid)))
                return;

        struct wait *wait = &thread->sleep;
        __u64 now_ns = bpf_ktime_get_boot_ns();
        thread->wants = wants;
        thread->runtime_ns = task_runtime_ns(task);
        wait_prepare(wait, bpf_get_current_task(), identity, sleep.type);
        if (sleep.type == WAIT_FUTEX) {
                wait_set_futex(wait, task, &sleep.call);
                bpf_probe_read_user(wait->words, sizeof(wait->words), (void *) wait->lock.address);
                wait->words_ns = now_ns;
        } else if (sleep.type == WAIT_PREEMPTED) {
                wait->type = task_is_throttled(task) ? WAIT_THROTTLED : WAIT_PREEMPTED;
                wait->woken_ns = now_ns;
                thread->throttled_ns = task_throttled_ns(task);
        } else {
                void *detail_address = call_detail_address(&sleep.call, sleep.class);
                union call_detail detail = {};

                if (detail_address)
                        bpf_probe_read_user(&detail, sizeof(detail), detail_address);
                wait_set_call(wait, bpf_get_current_task(), &sleep, &detail);
        }
        wait->site = site_of_current(context, identity, SITE_WAITER + wait->type, now_ns, &wait->flags);
        wait->start_ns = now_ns;
}

/* A thread may be preempted first, and then spend most of its wait throttled. One that has moved to another CPU meets
 * another count, which is hardly ever that close. */
static __always_inline void switch_in(struct task_struct *task) {
        struct wait_thread *thread = thread_find(task->pid);

        if (!thread || !thread->sleep.start_ns)
                return;

        __u64 now_ns = bpf_ktime_get_boot_ns(), length_ns = now_ns - thread->sleep.start_ns;
        if (thread->sleep.type == WAIT_PREEMPTED &&
            task_throttled_ns(task) - thread->throttled_ns - length_ns / 2 - 1 < length_ns)
                thread->sleep.type = WAIT_THROTTLED;
        sleep_end(thread, now_ns);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *context) {
        struct task_struct *previous = (void *) context[1], *next = (void *) context[2];

        if (next->pid)
                switch_in(next);
        if (previous->pid)
                switch_out(context, previous, (__u8) context[0]);
        return 0;
}

static __always_inline bool task_has_signal(struct task_struct *task) {
        return (task->pending.signal.sig[0] | task->signal->shared_pending.signal.sig[0]) & ~task->blocked.sig[0];
}

/* An interrupt of user code stays on the thread's stack, and is told by there being no system call. A page fault looks
 * the same, but only that releases kernel locks. A kernel thread wakes a futex's waiter only for a timer. */
static __always_inline bool waker_is_interrupt(void *context, const struct wait_thread *thread,
                                               struct system_call *call) {
        struct task_struct *waker = bpf_get_current_task_btf();

        if (!waker->pid || on_interrupt_stack(context, waker))
                return true;
        if (waker->flags & PF_KTHREAD)
                return thread->sleep.start_ns && thread->sleep.type == WAIT_FUTEX;
        system_call_read(waker, call);
        return !call->is_call && !kernel_lock_is_awaited(thread) && !(waker->flags & PF_EXITING);
}

/* Under a storm, a release is sent only if it ends a grain of time. A long hold always does. */
static __noinline void release_send(const struct wait *wait, __u64 waker_address, __u64 now_ns) {
        __u64 *last_ns = &released_ns[hash_add(wait->lock.program, wait->lock.address) % LOCKS_REMEMBERED];
        struct record_release record;

        if (now_ns - *last_ns < wait_grain_ns(now_ns) || !wait->waker_site)
                return;
        *last_ns = now_ns;
        record.wait = *wait;
        record.alias = (struct wait_lock){};
        if (waker_address && !(wait->operation & FUTEX_PRIVATE_FLAG))
                record.alias = (struct wait_lock){ task_program(bpf_get_current_task_btf()), waker_address };
        note_send(&record.note, RECORD_RELEASE, sizeof(record));
}

SEC("tp_btf/sched_waking")
int on_waking(__u64 *context) {
        struct task_struct *sleeper = (void *) context[0];
        struct wait_thread *thread = thread_find(sleeper->pid);
        struct system_call call = {};

        if (!thread)
                return 0;

        struct wait *sleep = &thread->sleep, *kernel_lock = &thread->kernel_lock;
        bool is_asleep = sleep->start_ns && !sleep->woken_ns;
        if (!is_asleep && !kernel_lock_is_awaited(thread) && !task_is_on_cpu(sleeper))
                return 0;

        __u64 now_ns = bpf_ktime_get_boot_ns(), site = 0;
        enum wait_ending ending = waker_is_interrupt(context, thread, &call) ? ENDED_BY_INTERRUPT : ENDED_BY_THREAD;
        __u16 flags = 0;
        if (ending == ENDED_BY_THREAD) {
                if (thread->wants & WANT_ANY_WAKER ||
                    task_belongs_to((void *) bpf_get_current_task(), sleeper->real_cred->euid.val))
                        site = site_of_current(context, task_identity(bpf_get_current_task_btf()), SITE_WAKER, now_ns,
                                               &flags);
        } else if (thread->wants & WANT_SLEEPS) {
                /* Its stack tells a timer from other interrupts, also for a caller who may not see it. */
                site = hash_add(sleep->site, SITE_INTERRUPT);
                if (site_visit(context, site, SITE_INTERRUPT, now_ns) == SITE_MISSING)
                        site = 0;
        }

        if (!call.is_futex && !kernel_lock_is_awaited(thread) && task_has_signal(sleeper))
                ending = ENDED_BY_SIGNAL;
        if (!sleep->start_ns || sleep->woken_ns) {
                thread->early_waking.time_ns = now_ns;
                thread->early_waking.site = site;
                thread->early_waking.ending = ending;
        } else {
                sleep->woken_ns = now_ns;
                sleep->ending = ending;
                sleep->waker_site = site;
                sleep->flags |= flags ? WAIT_OLD_STACK : 0;
                if (sleep->type >= WAIT_FUTEX && ending == ENDED_BY_THREAD && thread->wants & WANT_LOCKS)
                        release_send(sleep, sleep->type == WAIT_FUTEX && call.is_futex ? call.arguments[0] : 0, now_ns);
        }
        if (kernel_lock_is_awaited(thread) && ending == ENDED_BY_THREAD) {
                kernel_lock->woken_ns = now_ns;
                kernel_lock->waker_site = site;
                release_send(kernel_lock, 0, now_ns);
        }
        return 0;
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context) {
        struct task_struct *child = (void *) context->args[1];

        if (BPF_CORE_READ(child, pid) == BPF_CORE_READ(child, tgid))
                scope_note_birth((void *) context->args[0], child);
        return 0;
}

/* A mutex begins twice, to spin and to sleep, and may meet its own spinlock on the way: the first beginning counts. */
SEC("raw_tp/contention_begin")
int on_contention_begin(struct bpf_raw_tracepoint_args *context) {
        struct task_struct *task = bpf_get_current_task_btf();

        if (!task->pid || task->__state & TASK_DEAD || on_interrupt_stack(context, task))
                return 0;

        __u64 identity = task_identity(task), address = context->args[0];
        __u32 wants = task_wanted(bpf_get_current_task(), identity);
        struct wait_thread *thread = wants & WANT_LOCKS ? thread_add(task->pid) : NULL;
        if (!thread || (kernel_lock_is_awaited(thread) && !kernel_lock_only_spins(thread->kernel_lock.operation)))
                return 0;

        struct wait *wait = &thread->kernel_lock;
        struct mm_struct *mm = BPF_CORE_READ(task, mm);
        kernel_lock_flush(thread);
        thread->wants = wants;
        wait_prepare(wait, bpf_get_current_task(), identity, WAIT_KERNEL_LOCK);
        wait->lock.address = address;
        wait->operation = context->args[1];
        if (address == (__u64) __builtin_preserve_access_index(&mm->mmap_lock))
                wait->flags |= WAIT_MMAP_LOCK;
        wait->site = site_of_current(context, hash_add(identity, wait->operation), SITE_WAITER + WAIT_KERNEL_LOCK,
                                     bpf_ktime_get_boot_ns(), &wait->flags);
        wait->start_ns = bpf_ktime_get_boot_ns();
        return 0;
}

/* The lock is held here, and may be the ring buffer's own. So this takes none, and leaves the sending for later. */
SEC("raw_tp/contention_end")
int on_contention_end(struct bpf_raw_tracepoint_args *context) {
        struct wait_thread *thread = thread_find(bpf_get_current_pid_tgid());

        if (thread && kernel_lock_is_awaited(thread) && thread->kernel_lock.lock.address == context->args[0])
                thread->kernel_lock.end_ns = bpf_ktime_get_boot_ns();
        return 0;
}

/* The daemon loads one of these two. */
SEC("iter.s/task")
int scan(struct bpf_iter__task *context) {
        struct task_struct *task = context->task;

        return task ? scan_task(task, true) : 0;
}

SEC("iter/task")
int scan_kernel_only(struct bpf_iter__task *context) {
        struct task_struct *task = context->task;

        return task ? scan_task(task, false) : 0;
}
