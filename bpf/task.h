/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Who a task is, and who may see it. That cannot be found out later. */
#pragma once

#include "bpf/output.h"

#define PID_NAMESPACE_DEPTH_MAX 32

/* A thread's ID in the daemon's PID namespace; 0 if it has none there. */
__noinline __u32 task_tid(__u64 task_address) {
        struct task_struct *task = (void *) task_address;

        if (!settings.pid_namespace)
                return BPF_CORE_READ(task, pid);

        struct pid *pid = BPF_CORE_READ(task, thread_pid);
        void *numbers = __builtin_preserve_access_index(&pid->numbers);
        __u32 depth = BPF_CORE_READ(pid, level);
        for (__u32 level = 1; level <= depth && level <= PID_NAMESPACE_DEPTH_MAX; level++) {
                struct upid *number = numbers + level * bpf_core_type_size(struct upid);

                if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
                        return BPF_CORE_READ(number, nr);
        }
        return 0;
}

static __always_inline __u32 task_pid(struct task_struct *task) {
        return settings.pid_namespace ? task_tid((__u64) BPF_CORE_READ(task, group_leader)) : BPF_CORE_READ(task, tgid);
}

/* Not in a kernel thread, nor after exit has dropped it, nor while exec is still building it. */
static __always_inline bool task_has_program(struct task_struct *task) {
        struct mm_struct *mm = BPF_CORE_READ(task, mm);

        return mm && !(BPF_CORE_READ(task, flags) & PF_KTHREAD) && BPF_CORE_READ(mm, start_code);
}

/* Much the same as the identity of the program's file. */
static __always_inline __u64 task_executable(struct task_struct *task) {
        struct inode *inode = BPF_CORE_READ(task, mm, exe_file, f_inode);

        return BPF_CORE_READ(inode, i_ino) + BPF_CORE_READ(inode, i_generation) + BPF_CORE_READ(inode, i_size);
}

static __always_inline bool task_is_dumpable(struct task_struct *task) {
        struct mm_struct *mm = BPF_CORE_READ(task, mm);
        unsigned long flags = 0;

        if (bpf_core_field_exists(task->exec_state))
                return BPF_CORE_READ(task, exec_state, dumpable) == DUMPABLE_BY_USER;
        if (bpf_core_field_exists(mm->flags))
                bpf_core_read(&flags, sizeof(flags), &mm->flags);
        else
                bpf_core_read(&flags, sizeof(flags), &((struct mm_struct___bitmap *) mm)->flags);
        return (flags & DUMPABLE_MASK) == DUMPABLE_BY_USER;
}

static __always_inline bool cred_is_plain(struct cred *cred) {
        __u32 uid = BPF_CORE_READ(cred, uid.val), gid = BPF_CORE_READ(cred, gid.val);
        __u64 capabilities;

        return bpf_core_read(&capabilities, sizeof(capabilities), &cred->cap_permitted) == 0 && !capabilities &&
               BPF_CORE_READ(cred, euid.val) == uid && BPF_CORE_READ(cred, suid.val) == uid &&
               BPF_CORE_READ(cred, egid.val) == gid && BPF_CORE_READ(cred, sgid.val) == gid;
}

/* Returns enum task_flag, but for TASK_FOREIGN. */
__noinline __u32 task_flags(__u64 task_address) {
        struct task_struct *task = (void *) task_address;
        bool plain = cred_is_plain(BPF_CORE_READ(task, real_cred));

        if (BPF_CORE_READ(task, flags) & PF_KTHREAD)
                return TASK_KERNEL_THREAD;
        if (!task_has_program(task))
                return TASK_IN_FLUX | (plain ? TASK_TRACEABLE : 0);
        return plain && task_is_dumpable(task) ? TASK_TRACEABLE : 0;
}

/* `cgroup` is from cgroup_announce(). */
static __always_inline void task_describe(struct record_task *to, struct task_struct *task, __u64 cgroup) {
        to->start_ns = BPF_CORE_READ(task, group_leader, start_boottime);
        to->cgroup = cgroup;
        to->pid = task_pid(task);
        to->tid = task_tid((__u64) task);
        to->uid = BPF_CORE_READ(task, real_cred, euid.val);
        to->flags = task_flags((__u64) task);
        if (!to->pid && BPF_CORE_READ(task, pid))
                to->flags |= TASK_FOREIGN;
        bpf_core_read(to->comm, sizeof(to->comm), &task->comm);
}
