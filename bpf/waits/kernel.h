/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The kernel's structures that only waits read, in the manner of bpf/kernel.h. */
#pragma once

#include "bpf/kernel.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define XA_CHUNK_SIZE 64
#define XA_INTERNAL 2

#define CONTAINER_OF(pointer, type, field) \
        ((type *) ((void *) (pointer) -__builtin_preserve_field_info(((type *) 0)->field, BPF_FIELD_BYTE_OFFSET)))

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cfs_rq {
        __u64 throttled_clock_pelt_time;
        int throttle_count;
};

struct files_struct {
        struct fdtable {
                unsigned max_fds;
                struct file **fd;
        } * fdt;
};

struct fs_struct {
        struct path root;
};

struct vfsmount {
        struct dentry *mnt_root;
};

struct mount {
        struct mount *mnt_parent;
        struct dentry *mnt_mountpoint;
        struct vfsmount mnt;
};

struct sock {
        struct sock_common {
                __u32 skc_daddr;
                __u16 skc_dport, skc_num;
                unsigned short skc_family;
                any_struct_t skc_v6_daddr;
        } __sk_common;
        __u16 sk_protocol;
        __u32 sk_max_ack_backlog;
        struct pid *sk_peer_pid;
};

struct socket {
        struct sock *sk;
};

struct unix_sock {
        struct unix_address {
                int len;
                struct sockaddr_un {
                        char sun_path[108];
                } name[1];
        } * addr;
        struct sock *peer;
};

struct file_lock_context {
        struct list_head flc_flock, flc_posix;
};

struct file_lock {
        struct list_head fl_list, fl_blocked_requests;
        unsigned fl_pid;
};

/* From Linux 6.9 on. */
struct file_lock_core {
        struct list_head flc_list, flc_blocked_requests;
        int flc_pid;
};

struct xa_node {
        unsigned char shift;
        void *slots[XA_CHUNK_SIZE];
};

#pragma clang attribute pop
