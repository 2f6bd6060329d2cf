/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The few kernel structures that the programs read. Only the names matter: libbpf finds each field in the running
 * kernel's BTF. A name with ___ is another shape that the same structure has had. */
#pragma once

#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_USER_WORKER 0x4000
#define PF_KTHREAD 0x200000
/* The workers of io_uring and vhost are threads of a process, but their user registers are only a copy. */
#define PF_NO_USER_CODE (PF_IO_WORKER | PF_USER_WORKER)
#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400
#define DUMPABLE_MASK 3
#define DUMPABLE_BY_USER 1
#define INTERRUPTS_THROTTLED (~0ULL)

/* Keeps the compiler from moving a bounds check to a copy of the value, where the verifier would not follow it. */
#define OPAQUE(value) asm volatile("" : "+r"(value))

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* For a field of which only the address is taken, as its own type varies. Clang 19 and later crash on an empty one. */
typedef struct {
        __u64 bits;
} any_struct_t;

struct list_head {
        struct list_head *next;
};

typedef struct {
        int counter;
} atomic_t;

typedef struct {
        unsigned long sig[1];
} sigset_t;

struct sigpending {
        sigset_t signal;
};

struct signal_struct {
        struct sigpending shared_pending;
        atomic_t live;
};

typedef struct {
        __u32 val;
} kuid_t;

typedef struct {
        __u32 val;
} kgid_t;

struct cred {
        kuid_t uid, suid, euid;
        kgid_t gid, sgid, egid;
        any_struct_t cap_permitted; /* 64 bits */
};

struct inode {
        unsigned short i_mode;
        struct file_lock_context *i_flctx;
        unsigned long i_ino;
        long long i_size;
        __u32 i_generation;
};

struct dentry {
        struct dentry *d_parent;
        struct qstr {
                const unsigned char *name;
        } d_name;
};

struct file {
        struct path {
                struct vfsmount *mnt;
                struct dentry *dentry;
        } f_path;
        struct inode *f_inode;
        void *private_data;
};

struct xol_area {
        unsigned long vaddr;
};

struct return_instance {
        unsigned long stack, orig_ret_vaddr;
        struct return_instance *next;
};

struct uprobe_task {
        struct return_instance *return_instances;
        unsigned long vaddr, xol_vaddr;
};

struct mm_struct {
        any_struct_t mmap_lock;
        unsigned long start_code, end_code, start_stack, arg_start, arg_end, env_end;
        unsigned long exec_vm;
        struct file *exe_file;
        struct uprobes_state {
                struct xol_area *xol_area;
        } uprobes_state;
        unsigned long flags;
};

struct mm_struct___bitmap {
        any_struct_t flags;
};

enum task_dumpable {
        TASK_DUMPABLE_OWNER = DUMPABLE_BY_USER,
};

struct task_exec_state {
        enum task_dumpable dumpable;
};

struct ns_common {
        unsigned inum;
};

struct pid_namespace {
        struct idr {
                struct xarray {
                        void *xa_head;
                } idr_rt;
        } idr;
        struct ns_common ns;
};

struct upid {
        int nr;
        struct pid_namespace *ns;
};

struct pid {
        unsigned level;
        struct hlist_head {
                void *first;
        } tasks[1];
        struct upid numbers[1];
};

struct kernfs_node {
        struct kernfs_node *parent;
        const char *name;
        __u64 id;
};

struct kernfs_node___rcu {
        struct kernfs_node *__parent;
};

struct cgroup_root {
        int hierarchy_id;
};

struct cgroup {
        struct kernfs_node *kn;
        struct cgroup_root *root;
};

struct cgrp_cset_link {
        struct cgroup *cgrp;
        struct list_head cgrp_link;
};

struct css_set {
        struct cgroup *dfl_cgrp;
        struct list_head cgrp_links;
};

struct thread_struct {
        unsigned long fsbase; /* x86-64 */
        struct {
                unsigned long tp_value;
        } uw; /* arm64 */
};

struct sched_entity {
        __u64 sum_exec_runtime;
        struct cfs_rq *cfs_rq;
};

struct task_struct {
        unsigned __state;
        void *stack;
        unsigned flags;
        struct mm_struct *mm;
        struct task_exec_state *exec_state;
        int pid, tgid;
        int on_cpu;
        struct sched_entity se;
        unsigned long nvcsw, nivcsw;
        struct task_struct *group_leader, *real_parent;
        struct pid *thread_pid;
        struct hlist_node {
                void *next;
        } pid_links[1];
        struct files_struct *files;
        struct fs_struct *fs;
        __u64 start_boottime;
        struct cred *real_cred;
        char comm[16];
        struct signal_struct *signal;
        struct sigpending pending;
        sigset_t blocked;
        unsigned long sas_ss_sp, sas_ss_size;
        __u64 self_exec_id;
        struct css_set *cgroups;
        struct uprobe_task *utask;
        struct thread_struct thread;
};

struct hrtimer {
        __s64 _softexpires;
};

struct hw_perf_event {
        struct hrtimer hrtimer;
        struct task_struct *target;
        __u64 sample_period, interrupts;
};

struct perf_event {
        struct hw_perf_event hw;
        struct perf_event *parent;
        __u64 id, bpf_cookie;
        any_struct_t count; /* 64 bits */
};

struct bpf_perf_event_data_kern {
        struct perf_event *event;
};

struct pt_regs___arm64 {
        __u64 pstate;
        int syscallno;
};

struct bpf_iter__task {
        struct task_struct *task;
};

#pragma clang attribute pop
