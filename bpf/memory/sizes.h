/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* A process's sizes and its limit, from the kernel's own counters. Unlike /proc, that takes no lock of the process. */
#pragma once

#include "bpf/cgroup.h"
#include "bpf/memory/record.h"
#include "bpf/task.h"

#define PF_FORKNOEXEC 0x40
#define LIMIT_NONE_PAGES (1ULL << 40)
/* A charge fails a few pages short of the limit, and others may be refunded before the kill. */
#define FULL_WITHIN_PARTS 16

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct percpu_counter {
        __s64 count;
};

struct mm_struct___percpu {
        struct percpu_counter rss_stat[SIZE_KINDS];
};

/* Before Linux 6.2. */
struct mm_struct___atomic {
        any_struct_t rss_stat; /* 64 bits for each kind */
};

struct page_counter {
        any_struct_t usage; /* 64 bits */
        unsigned long max;
        struct page_counter *parent;
};

struct mem_cgroup {
        struct page_counter memory;
};

struct css_set___subsystems {
        void *subsys[1];
};

#pragma clang attribute pop

enum cgroup_subsys_id {
        memory_cgrp_id,
};

const volatile struct memory_settings memory_settings = {};

/* Notes that found no room. */
__u64 n_unsent;

static __always_inline void note_send(void *record, __u64 size_bytes, bool is_urgent) {
        if ((!is_urgent && ring_used_bytes() > settings.ring_bytes / 16 * 14) ||
            !ring_send(record, size_bytes, is_urgent))
                __sync_fetch_and_add(&n_unsent, 1);
}

/* Each CPU may hold back a few dozen pages, so a counter can be below 0. */
static __always_inline __u64 mm_size_bytes(struct mm_struct *mm, enum size_kind kind) {
        struct mm_struct___percpu *percpu = (void *) mm;
        __s64 n_pages = 0;

        if (bpf_core_field_exists(percpu->rss_stat)) {
                struct percpu_counter *counter = (void *) __builtin_preserve_access_index(&percpu->rss_stat) +
                                                 kind * bpf_core_type_size(struct percpu_counter);

                n_pages = BPF_CORE_READ(counter, count);
        } else {
                __s64 *counts = (void *) __builtin_preserve_access_index(&((struct mm_struct___atomic *) mm)->rss_stat);

                bpf_probe_read_kernel(&n_pages, sizeof(n_pages), counts + kind);
        }
        return n_pages > 0 ? (__u64) n_pages << memory_settings.page_shift : 0;
}

/* In pages; LIMIT_NONE_PAGES if the counter has no limit that counts. */
__noinline __u64 counter_limit(__u64 counter_address, __u32 if_full) {
        struct page_counter *counter = (void *) counter_address;
        __u64 max = BPF_CORE_READ(counter, max), usage = 0;

        bpf_core_read(&usage, sizeof(usage), &counter->usage);
        return max > LIMIT_NONE_PAGES || (if_full && usage < max - max / FULL_WITHIN_PARTS) ? LIMIT_NONE_PAGES : max;
}

__noinline __u64 task_limit_bytes(__u64 task_address, __u32 if_full) {
        struct css_set___subsystems *set = (void *) BPF_CORE_READ((struct task_struct *) task_address, cgroups);
        struct mem_cgroup *cgroup = NULL;
        __u64 lowest = LIMIT_NONE_PAGES;

        if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
                return 0;
        bpf_probe_read_kernel(&cgroup, sizeof(cgroup),
                              (void **) __builtin_preserve_access_index(&set->subsys) +
                                      bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));

        struct page_counter *counter = cgroup ? __builtin_preserve_access_index(&cgroup->memory) : NULL;
        for (int depth = 0; counter && depth < RECORD_CGROUP_DEPTH_MAX; depth++) {
                __u64 limit = counter_limit((__u64) counter, if_full);

                lowest = limit < lowest ? limit : lowest;
                counter = BPF_CORE_READ(counter, parent);
        }
        return lowest < LIMIT_NONE_PAGES ? lowest << memory_settings.page_shift : 0;
}

__noinline int size_send(__u64 task_address, __u32 is_victim) {
        struct task_struct *task = (void *) task_address;
        __u32 stage_index = stage_claim();
        struct stage *stage = stage_at(stage_index);

        if (!stage) {
                __sync_fetch_and_add(&n_unsent, 1);
                return 0;
        }

        __u64 cgroup = cgroup_announce(stage_index, task_address);
        struct record_size *record = stage_scratch(stage);
        *record = (struct record_size){ .head.note = { header_now(RECORD_SIZE), .stream = memory_settings.stream },
                                        .is_victim = is_victim };
        task_describe(&record->head.task, task, cgroup);
        for (enum size_kind kind = 0; kind < SIZE_KINDS; kind++)
                record->bytes[kind] = mm_size_bytes(BPF_CORE_READ(task, mm), kind);
        record->limit_bytes = task_limit_bytes(task_address, is_victim);
        record->exec_id = BPF_CORE_READ(task, self_exec_id);
        if (BPF_CORE_READ(task, group_leader, flags) & PF_FORKNOEXEC)
                record->forked_from = task_pid(BPF_CORE_READ(task, real_parent));
        note_send(record, sizeof(*record), is_victim);
        stage_release(stage);
        return 0;
}
