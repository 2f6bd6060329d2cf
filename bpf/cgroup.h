/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* A task's cgroup. Its path is sent from here, as a container's cgroup may be gone before the daemon could look. */
#pragma once

#include "bpf/output.h"

#define CGROUP_HIERARCHIES_MAX 16
#define CGROUPS_REMEMBERED 4096

struct announcement {
        __u64 id, time_ns;
};

/* Indexed by the low bits of the ID. A collision only repeats an announcement. */
struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(max_entries, CGROUPS_REMEMBERED);
        __type(key, __u32);
        __type(value, struct announcement);
} announcements SEC(".maps");

static __always_inline struct kernfs_node *node_parent(struct kernfs_node *node) {
        if (bpf_core_field_exists(node->parent))
                return BPF_CORE_READ(node, parent);
        return BPF_CORE_READ((struct kernfs_node___rcu *) node, __parent);
}

static __always_inline struct kernfs_node *cgroup_node(struct task_struct *task) {
        struct css_set *set = BPF_CORE_READ(task, cgroups);

        if (!settings.cgroup_hierarchy)
                return BPF_CORE_READ(set, dfl_cgrp, kn);

        struct list_head *head = __builtin_preserve_access_index(&set->cgrp_links), *item = head;
        for (int i = 0; i < CGROUP_HIERARCHIES_MAX && (item = BPF_CORE_READ(item, next)) != head; i++) {
                struct cgrp_cset_link *link = NULL;

                link = (void *) item - __builtin_preserve_field_info(link->cgrp_link, BPF_FIELD_BYTE_OFFSET);
                if (BPF_CORE_READ(link, cgrp, root, hierarchy_id) == (int) settings.cgroup_hierarchy)
                        return BPF_CORE_READ(link, cgrp, kn);
        }
        return NULL;
}

/* Returns the parent of the node whose name it has added, or 0 at the root. */
__noinline __u64 cgroup_add_name(__u32 stage_index, __u64 node_address) {
        struct kernfs_node *node = (void *) node_address, *parent = node_parent(node);
        struct stage *stage = stage_at(stage_index);

        if (!stage || !parent)
                return 0;

        __u64 used = stage->cgroup.names_bytes;
        if (used > sizeof(stage->cgroup.names) - RECORD_CGROUP_NAME_MAX_BYTES)
                return 0;
        long n = bpf_probe_read_kernel_str(stage->cgroup.names + used, RECORD_CGROUP_NAME_MAX_BYTES,
                                           BPF_CORE_READ(node, name));
        stage->cgroup.names_bytes += n > 0 ? n : 0;
        return (__u64) parent;
}

/* Returns the ID of the task's cgroup. It may use the stage, so it comes before anything else does. */
__noinline __u64 cgroup_announce(__u32 stage_index, __u64 task_address) {
        struct kernfs_node *node = cgroup_node((void *) task_address);
        __u64 id = BPF_CORE_READ(node, id);
        __u32 slot = id % CGROUPS_REMEMBERED;
        struct announcement *last = bpf_map_lookup_elem(&announcements, &slot);
        struct record_header header = header_now(RECORD_CGROUP);
        struct stage *stage = stage_at(stage_index);

        if (!id || !last || !stage || (last->id == id && header.time_ns < last->time_ns + CGROUP_ANNOUNCE_NS))
                return id;

        stage->cgroup.header = header;
        stage->cgroup.id = id;
        stage->cgroup.names_bytes = 0;
        for (int depth = 0; node && depth < RECORD_CGROUP_DEPTH_MAX; depth++)
                node = (void *) cgroup_add_name(stage_index, (__u64) node);
        stage->cgroup.truncated = node && node_parent(node);

        __u64 size = __builtin_offsetof(struct record_cgroup, names) + stage->cgroup.names_bytes;
        OPAQUE(size);
        if (size <= sizeof(stage->cgroup) && ring_send(&stage->cgroup, size, false))
                *last = (struct announcement){ id, header.time_ns };
        return id;
}
