/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Sends stacks at a pace that the machine can afford. Each one adds to its CPU's debt, which time pays off. While the
 * debt is small, every wait gets a stack. Past that, a site gets a new one only after a spacing that grows with the
 * debt, so a storm settles at the affordable rate, and a site that is new or rare still gets its own. */
#pragma once

#include "bpf/sample.h"
#include "bpf/waits/scope.h"

#define SITES_REMEMBERED 65536
#define STACK_BURST 1000
#define STACK_COST_BYTES (32 * 1024) /* this much of a stack costs as much again */
#define DEBT_PER_SPACING 16
#define SPACING_MAX_NS (WAIT_SITE_AGE_MAX_NS / 8)
/* One call can wake a thousand threads. */
#define SAME_CALL_NS 10000
#define SITE_STACK_WORDS 32

enum site_role {
        SITE_WAITER = 1, /* plus the type of wait */
        SITE_WAKER = 16,
        SITE_THREAD,    /* no stack */
        SITE_INTERRUPT, /* no thread */
};

const volatile struct wait_settings wait_settings = {};

struct site {
        __u64 key, sent_ns;
};

/* Indexed by a few bits of the key. A collision only repeats a stack. */
struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(max_entries, SITES_REMEMBERED);
        __type(key, __u32);
        __type(value, struct site);
} sites SEC(".maps");

struct cpu_state {
        __u64 paid_ns;                 /* when the stacks so far will have been paid for */
        __u64 words[SITE_STACK_WORDS]; /* too large for the BPF stack */
};

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, 1);
        __type(key, __u32);
        __type(value, struct cpu_state);
} cpu_states SEC(".maps");

static __always_inline struct cpu_state *cpu_state(void) {
        return bpf_map_lookup_elem(&cpu_states, &(__u32){ 0 });
}

static __always_inline __u64 site_spacing_ns(__u64 now_ns) {
        const struct cpu_state *cpu = cpu_state();
        __u64 free_until_ns = now_ns + STACK_BURST * wait_settings.stack_cost_ns;

        return cpu && cpu->paid_ns > free_until_ns ? (cpu->paid_ns - free_until_ns) / DEBT_PER_SPACING : 0;
}

static __always_inline void debt_add(__u64 now_ns, __u64 cost_ns) {
        struct cpu_state *cpu = cpu_state();

        if (cpu)
                cpu->paid_ns = (cpu->paid_ns > now_ns ? cpu->paid_ns : now_ns) + cost_ns;
}

/* Tells places in the current thread's code apart without unwinding: by the two registers that say where it is and how
 * deep, and by the words near the top of its stack that point into the program, as return addresses do. */
__noinline __u64 site_hash_place(__u64 hash) {
        struct task_struct *task = bpf_get_current_task_btf();
        __u64 start = task->mm->start_code, size = task->mm->end_code - start, sum = 0;
        const bpf_user_pt_regs_t *regs = (void *) bpf_task_pt_regs(task);
        struct cpu_state *cpu = cpu_state();
        __u64 pc, sp;

        if (!cpu || !start || task->flags & PF_KTHREAD)
                return hash;
        bpf_probe_read_kernel(&pc, sizeof(pc), &REGS_PC(regs));
        bpf_probe_read_kernel(&sp, sizeof(sp), &REGS_SP(regs));
        bpf_probe_read_user(cpu->words, sizeof(cpu->words), (void *) sp);

        /* Without a branch, as the verifier would follow every combination. */
#pragma unroll
        for (int i = 0; i < SITE_STACK_WORDS; i++) {
                __u64 offset = cpu->words[i] - start, inside = (offset - size) & ~offset;

                OPAQUE(inside);
                sum += offset * (inside >> 63) * (2 * i + 1);
        }
        return hash_add(hash_add(hash_add(hash, pc), sp), sum);
}

/* Fills the stage with a sample that has no stack. */
__noinline int site_describe_task(__u32 stage_index, __u64 task_address, __u64 key) {
        __u64 cgroup = task_address ? cgroup_announce(stage_index, task_address) : 0;
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return 0;
        stage->sample =
                (struct record_sample){ header_now(RECORD_SAMPLE), .value = key, .stream = wait_settings.stream };
        if (task_address)
                task_describe(&stage->sample.task, (void *) task_address, cgroup);
        return 0;
}

static __always_inline bool site_has_room(void) {
        return stream_stack_room_bytes(wait_settings.stream) > 0;
}

static __always_inline bool site_send(void *context, __u64 key, enum site_role role, __u64 now_ns) {
        __u32 stage_index = stage_claim();
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return false;
        if (role == SITE_THREAD || role == SITE_INTERRUPT)
                site_describe_task(stage_index, role == SITE_THREAD ? bpf_get_current_task() : 0, key);
        else
                sample_describe(stage_index, wait_settings.stream, key, true);
        if (role != SITE_THREAD) {
                sample_add_kernel_stack(stage, context, 0);
                debt_add(now_ns, wait_settings.stack_cost_ns * (STACK_COST_BYTES + stage->sample.user_bytes) /
                                         STACK_COST_BYTES);
        }
        sample_send(stage_index);
        return true;
}

static __always_inline struct site *site_slot(__u64 key) {
        return bpf_map_lookup_elem(&sites, &(__u32){ (key >> 32) % SITES_REMEMBERED });
}

/* For what has no stack: returns a stage to send it from, unless it was sent lately or the ring is too full. */
__noinline __u32 site_claim_if_stale(__u64 key) {
        struct site *site = site_slot(key);
        __u64 now_ns = bpf_ktime_get_boot_ns();

        if (!site || (site->key == key && now_ns - site->sent_ns < WAIT_SITE_AGE_MAX_NS) || !site_has_room())
                return NO_STAGE;

        __u32 stage_index = stage_claim();
        if (stage_index != NO_STAGE)
                *site = (struct site){ key, now_ns };
        return stage_index;
}

enum site_state {
        SITE_NEW,
        SITE_OLD,
        SITE_MISSING,
};

/* Sees to it that the daemon has a stack for the key, if that can be afforded. */
static __always_inline enum site_state site_visit(void *context, __u64 key, enum site_role role, __u64 now_ns) {
        struct site *site = site_slot(key);
        __u64 spacing_ns = role == SITE_THREAD ? SPACING_MAX_NS : site_spacing_ns(now_ns);

        if (!site)
                return SITE_MISSING;

        __u64 age_ns = site->key == key ? now_ns - site->sent_ns : ~0ULL;
        if (role == SITE_WAKER && age_ns < SAME_CALL_NS)
                return SITE_NEW;

        bool affordable = role == SITE_THREAD ? ring_used_bytes() < stream_room_bytes(wait_settings.stream)
                                              : spacing_ns < SPACING_MAX_NS && site_has_room();
        if (age_ns < spacing_ns || !affordable || !site_send(context, key, role, now_ns))
                return age_ns < WAIT_SITE_AGE_MAX_NS ? SITE_OLD : SITE_MISSING;

        /* The time of the copy is no part of the site's age. */
        *site = (struct site){ key, bpf_ktime_get_boot_ns() };
        return SITE_NEW;
}

/* Returns a site for the current thread where it is now; or, failing that, for the thread alone. */
static __always_inline __u64 site_of_current(void *context, __u64 identity, __u32 role, __u64 now_ns, __u16 *flags) {
        __u64 key = site_hash_place(hash_add(identity, role));
        enum site_state state = site_visit(context, key, role == SITE_WAKER ? SITE_WAKER : SITE_WAITER, now_ns);

        if (state == SITE_OLD)
                *flags |= WAIT_OLD_STACK;
        if (state != SITE_MISSING)
                return key;

        *flags |= WAIT_NO_STACK;
        key = hash_add(identity, SITE_THREAD);
        site_visit(context, key, SITE_THREAD, now_ns);
        return key;
}
