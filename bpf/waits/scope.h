/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Whose waits are traced. A verdict is reached once for a thread and holds until the thread or the scopes change. The
 * daemon overrules it for a thread that a selection by name, unit or cgroup turns out to leave aside. */
#pragma once

#include "bpf/task.h"
#include "bpf/waits/record.h"

#define ANCESTORS_MAX 64
#define OFFSPRING_REMEMBERED 8192

/* The daemon writes these three. */
struct wait_scope scopes[WAIT_SCOPES_MAX];
__u32 n_scopes;
__u64 generation;

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(max_entries, WAIT_VERDICTS);
        __type(key, __u32);
        __type(value, __u64);
} verdicts SEC(".maps");

/* The start times of processes that were born into a traced tree, by the low bits of their IDs. An orphan's parents no
 * longer tell. */
__u64 offspring[OFFSPRING_REMEMBERED];

static __always_inline __u64 hash_add(__u64 hash, __u64 value) {
        hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
        return hash ^ hash >> 29;
}

static __always_inline __u64 task_program(struct task_struct *task) {
        return hash_add(hash_add(task->tgid, task->group_leader->start_boottime), task->self_exec_id);
}

/* Changes with anything that a selection, or the right to see the thread, rests on. */
static __noinline __u64 task_identity(struct task_struct *task) {
        __u64 comm[2], hash = hash_add(hash_add(task_program(task), task->pid), generation);

        bpf_core_read(comm, sizeof(comm), &task->comm);
        hash = hash_add(hash_add(hash, comm[0]), comm[1]);
        hash = hash_add(hash, (__u64) BPF_CORE_READ(task, real_cred));
        hash = hash_add(hash, (__u64) BPF_CORE_READ(task, cgroups));
        hash = hash_add(hash, task->mm->start_code + task_is_dumpable(task));
        return hash & ~(__u64) WANT_MASK;
}

static __always_inline bool ids_hold(const __u32 *ids, __u32 id) {
        for (int i = 0; i < WAIT_SCOPE_IDS && ids[i]; i++)
                if (ids[i] == id)
                        return true;
        return false;
}

static __always_inline __u64 *offspring_slot(struct task_struct *task) {
        return &offspring[(__u32) BPF_CORE_READ(task, tgid) % OFFSPRING_REMEMBERED];
}

__noinline int scope_has_root(__u32 index, __u64 task_address) {
        __u64 at = index;

        OPAQUE(at);
        return at < WAIT_SCOPES_MAX && ids_hold(scopes[at].trees, task_pid((void *) task_address));
}

__noinline int scope_has_ancestor(__u32 index, __u64 task_address) {
        struct task_struct *task = (void *) task_address;

        for (int depth = 0; depth < ANCESTORS_MAX; depth++) {
                if (!BPF_CORE_READ(task, pid))
                        return false;
                if (scope_has_root(index, (__u64) task))
                        return true;
                task = BPF_CORE_READ(task, real_parent);
        }
        return true;
}

__noinline int scope_tree_holds(__u32 index, __u64 task_address) {
        struct task_struct *task = (void *) task_address;
        __u64 at = index;

        OPAQUE(at);
        return at < WAIT_SCOPES_MAX && scopes[at].trees[0] &&
               (*offspring_slot(task) == BPF_CORE_READ(task, group_leader, start_boottime) ||
                scope_has_ancestor(index, task_address));
}

static __always_inline bool task_belongs_to(struct task_struct *task, __u32 uid) {
        return task_flags((__u64) task) & TASK_TRACEABLE && BPF_CORE_READ(task, real_cred, euid.val) == uid;
}

__noinline __u32 scope_wants(__u32 index, __u64 task_address) {
        struct task_struct *task = (void *) task_address;
        __u64 at = index;

        OPAQUE(at);
        if (at >= WAIT_SCOPES_MAX)
                return 0;

        const struct wait_scope *scope = &scopes[at];
        if ((!(scope->wants & WANT_ANY_WAKER) && !task_belongs_to(task, scope->owner)) ||
            (scope->uids[0] && !ids_hold(scope->uids, BPF_CORE_READ(task, real_cred, euid.val) + 1)) ||
            (scope->pids[0] && !ids_hold(scope->pids, task_pid(task))) ||
            (scope->tids[0] && !ids_hold(scope->tids, task_tid(task_address))) ||
            (scope->trees[0] && !scope_tree_holds(index, task_address)))
                return 0;
        return scope->wants;
}

/* Returns enum wait_want. */
__noinline __u32 task_wanted(__u64 task_address, __u64 identity) {
        __u64 *verdict = bpf_map_lookup_elem(&verdicts, &(__u32){ WAIT_VERDICT_SLOT(identity) });
        __u32 wants = 0;

        if (!verdict)
                return 0;

        __u64 known = *(volatile __u64 *) verdict;
        if ((known & ~(__u64) WANT_MASK) == identity)
                return known & WANT_MASK;

        if (task_pid((void *) task_address))
                for (__u32 i = 0; i < WAIT_SCOPES_MAX && i < n_scopes; i++)
                        wants |= scope_wants(i, task_address);
        *verdict = identity | wants;
        return wants;
}

static __always_inline void scope_note_birth(struct task_struct *parent, struct task_struct *child) {
        for (__u32 i = 0; i < WAIT_SCOPES_MAX && i < n_scopes; i++)
                if (scope_tree_holds(i, (__u64) parent)) {
                        *offspring_slot(child) = BPF_CORE_READ(child, start_boottime);
                        return;
                }
}
