/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The file or socket that a thread sleeps on, and the process at its other end. They are described from here, as the
 * descriptor may be closed before the daemon could look. */
#pragma once

#include "bpf/waits/kernel.h"
#include "bpf/waits/site.h"

#define PATH_STEPS_MAX 24
#define FILE_LOCKS_MAX 16
#define PID_TREE_DEPTH 4

/* 0 if the descriptor is not open. */
__noinline __u64 task_file(__u64 task_address, __u32 fd) {
        struct fdtable *table = BPF_CORE_READ((struct task_struct *) task_address, files, fdt);
        __u64 file = 0;

        if (fd < BPF_CORE_READ(table, max_fds))
                bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
        return file;
}

static __always_inline struct sock *file_socket(struct file *file) {
        struct socket *socket = BPF_CORE_READ(file, private_data);

        return (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFSOCK ? BPF_CORE_READ(socket, sk) : NULL;
}

__noinline int object_add_name(__u32 stage_index, __u64 dentry) {
        struct record_object *object = stage_scratch(stage_at(stage_index));

        if (!object)
                return false;

        __u64 used = object->names_bytes;
        OPAQUE(used);
        if (used > WAIT_OBJECT_MAX_BYTES)
                return false;

        long n = bpf_probe_read_kernel_str(object->names + used, sizeof(object->names) - WAIT_OBJECT_MAX_BYTES,
                                           BPF_CORE_READ((struct dentry *) dentry, d_name.name));
        object->names_bytes += n > 0 ? n : 0;
        return n > 0;
}

/* The path as the task sees it. Returns enum object_flag. */
__noinline __u32 object_add_path(__u32 stage_index, __u64 task_address, __u64 file_address) {
        struct fs_struct *fs = BPF_CORE_READ((struct task_struct *) task_address, fs);
        struct dentry *dentry = BPF_CORE_READ((struct file *) file_address, f_path.dentry);
        struct mount *mount = CONTAINER_OF(BPF_CORE_READ((struct file *) file_address, f_path.mnt), struct mount, mnt);

        for (int i = 0; i < PATH_STEPS_MAX; i++) {
                if (dentry == BPF_CORE_READ(fs, root.dentry) &&
                    mount == CONTAINER_OF(BPF_CORE_READ(fs, root.mnt), struct mount, mnt))
                        return 0;
                if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
                        if (mount == BPF_CORE_READ(mount, mnt_parent))
                                return 0;
                        dentry = BPF_CORE_READ(mount, mnt_mountpoint);
                        mount = BPF_CORE_READ(mount, mnt_parent);
                        continue;
                }
                if (!object_add_name(stage_index, (__u64) dentry))
                        break;
                if (dentry == BPF_CORE_READ(dentry, d_parent))
                        return OBJECT_PATHLESS;
                dentry = BPF_CORE_READ(dentry, d_parent);
        }
        return OBJECT_TRUNCATED;
}

static __always_inline bool socket_is_unix(struct sock *socket) {
        return bpf_core_type_exists(struct unix_sock) && BPF_CORE_READ(socket, __sk_common.skc_family) == AF_UNIX;
}

/* NULL if it has none. An accepted socket has its listener's. */
static __always_inline struct unix_address *unix_address(struct sock *socket) {
        return BPF_CORE_READ((struct unix_sock *) socket, addr);
}

static __always_inline struct unix_address *unix_peer_address(struct sock *socket) {
        return unix_address(BPF_CORE_READ((struct unix_sock *) socket, peer));
}

static __always_inline void object_set_unix(struct record_object *object, struct sock *socket) {
        struct unix_address *theirs = unix_peer_address(socket), *address = theirs ?: unix_address(socket);
        __u64 size = BPF_CORE_READ(address, len) - sizeof(object->family);

        OPAQUE(size);
        if (size > WAIT_OBJECT_MAX_BYTES)
                return;
        /* The array has no length in the kernel, so libbpf would not find an element of it. */
        bpf_probe_read_kernel(object->names, size,
                              (void *) __builtin_preserve_access_index(&address->name) + sizeof(object->family));
        object->names_bytes = size;
        object->flags = theirs ? 0 : OBJECT_SERVES;
}

/* An accepted socket also keeps its listener's backlog. */
static __always_inline void object_set_inet(struct record_object *object, struct sock *socket) {
        object->protocol = BPF_CORE_READ(socket, sk_protocol);
        object->local_port = BPF_CORE_READ(socket, __sk_common.skc_num);
        object->remote_port = BPF_CORE_READ(socket, __sk_common.skc_dport);
        object->flags = !object->remote_port || BPF_CORE_READ(socket, sk_max_ack_backlog) ? OBJECT_SERVES : 0;
        if (object->family == AF_INET)
                bpf_core_read(object->remote_address, sizeof(__u32), &socket->__sk_common.skc_daddr);
        else if (bpf_core_field_exists(socket->__sk_common.skc_v6_daddr))
                bpf_core_read(object->remote_address, sizeof(object->remote_address),
                              &socket->__sk_common.skc_v6_daddr);
}

/* Sees to it that the daemon knows the file, and returns its key. */
__noinline __u64 object_announce(__u64 task_address, __u64 file_address, __u64 identity) {
        struct file *file = (void *) file_address;
        struct sock *socket = file_socket(file);
        __u64 inode = BPF_CORE_READ(file, f_inode, i_ino);
        __u64 key = hash_add(hash_add(identity, inode), socket ? BPF_CORE_READ(socket, __sk_common.skc_dport)
                                                               : (__u64) BPF_CORE_READ(file, f_path.dentry));
        __u32 stage_index = site_claim_if_stale(key);
        struct stage *stage = stage_at(stage_index);
        struct record_object *object = stage_scratch(stage);

        if (!stage || !object)
                return key;
        __builtin_memset(object, 0, __builtin_offsetof(struct record_object, names));
        object->note = (struct record_note){ header_now(RECORD_OBJECT), .stream = wait_settings.stream };
        object->key = key;
        object->inode = inode;
        object->mode = BPF_CORE_READ(file, f_inode, i_mode);
        object->family = BPF_CORE_READ(socket, __sk_common.skc_family);
        if (!socket)
                object->flags = object_add_path(stage_index, task_address, file_address);
        else if (socket_is_unix(socket))
                object_set_unix(object, socket);
        else if (object->family == AF_INET || object->family == AF_INET6)
                object_set_inet(object, socket);
        ring_send(object, sizeof(*object), false);
        stage_release(stage);
        return key;
}

/* A file lock knows only its holder's number, which the first PID namespace has in a radix tree. */
static __always_inline struct pid *pid_find(struct task_struct *any, __u32 number) {
        struct pid *own = BPF_CORE_READ(any, thread_pid);
        struct upid *outermost = (void *) __builtin_preserve_access_index(&own->numbers);
        void *entry = BPF_CORE_READ(outermost, ns, idr.idr_rt.xa_head);

        for (int i = 0; i < PID_TREE_DEPTH && (__u64) entry % 4 == XA_INTERNAL; i++) {
                struct xa_node *node = entry - XA_INTERNAL;
                void **slots = (void *) __builtin_preserve_access_index(&node->slots);

                bpf_probe_read_kernel(&entry, sizeof(entry),
                                      slots + (number >> BPF_CORE_READ(node, shift)) % XA_CHUNK_SIZE);
        }
        return entry;
}

/* The PID that holds the lock at this link of a file's list, if someone waits behind it; else 0. */
__noinline __u32 file_lock_blocker(__u64 link) {
        struct file_lock_core *core = NULL;
        struct file_lock *lock = NULL;
        struct list_head *waiters;
        __u32 pid;

        if (bpf_core_type_exists(struct file_lock_core)) {
                core = CONTAINER_OF(link, struct file_lock_core, flc_list);
                waiters = __builtin_preserve_access_index(&core->flc_blocked_requests);
                pid = BPF_CORE_READ(core, flc_pid);
        } else {
                lock = CONTAINER_OF(link, struct file_lock, fl_list);
                waiters = __builtin_preserve_access_index(&lock->fl_blocked_requests);
                pid = BPF_CORE_READ(lock, fl_pid);
        }
        return BPF_CORE_READ(waiters, next) != waiters ? pid : 0;
}

/* Returns a struct pid; or 0 if several processes keep others waiting, as it is then not known which is this one's. */
__noinline __u64 file_lock_holder(__u64 task_address, __u64 file_address, __u32 is_flock) {
        struct file_lock_context *locks = BPF_CORE_READ((struct file *) file_address, f_inode, i_flctx);
        struct list_head *flocks = __builtin_preserve_access_index(&locks->flc_flock);
        struct list_head *records = __builtin_preserve_access_index(&locks->flc_posix);
        struct list_head *head = is_flock ? flocks : records, *link = head;
        __u32 holder = 0;

        for (int i = 0; i < FILE_LOCKS_MAX && (link = BPF_CORE_READ(link, next)) != head; i++) {
                __u32 pid = file_lock_blocker((__u64) link);

                if (pid && holder && pid != holder)
                        return 0;
                holder = pid ?: holder;
        }
        return holder && link == head ? (__u64) pid_find((void *) task_address, holder) : 0;
}

/* Returns a struct pid, as SO_PEERCRED would. A nameless pair only knows who made it. */
__noinline __u64 file_peer(__u64 file_address) {
        struct sock *socket = file_socket((void *) file_address);

        if (!socket || !socket_is_unix(socket) || !BPF_CORE_READ((struct unix_sock *) socket, peer) ||
            (!unix_address(socket) && !unix_peer_address(socket)))
                return 0;
        return (__u64) BPF_CORE_READ(socket, sk_peer_pid);
}

/* Returns a site with no stack for the process, or 0 if it has gone. The daemon decides who may see it. */
__noinline __u64 site_of_process(__u64 pid_address) {
        void *link = BPF_CORE_READ((struct pid *) pid_address, tasks[0].first);
        struct task_struct *task = CONTAINER_OF(link, struct task_struct, pid_links);

        if (!link)
                return 0;

        __u64 key = hash_add(hash_add(pid_address, BPF_CORE_READ(task, start_boottime)),
                             BPF_CORE_READ(task, self_exec_id) + (__u64) BPF_CORE_READ(task, real_cred));
        __u32 stage_index = site_claim_if_stale(key);
        if (stage_index != NO_STAGE) {
                site_describe_task(stage_index, (__u64) task, key);
                sample_send(stage_index);
        }
        return key;
}
