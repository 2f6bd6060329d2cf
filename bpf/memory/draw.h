/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Which followed pages get a stack. A program that faults fast, or a ring that fills, gets one in each run of 2, 4, ...
 * pages, at a random place, and that page stands for the run. So the cost is bounded, and sums stay right on average.
 */
#pragma once

#include "bpf/memory/sizes.h"

#define BUDGETS 1024
/* Each stack puts its program this much in debt, which time pays off. */
#define STACK_DEBT_NS 125000000ULL
/* In stacks: the debt that is free, beside one for each block that the process holds; and what doubles the run. */
#define FREE_STACKS 256
#define FREE_STACKS_MAX 4096
#define STACKS_PER_DOUBLING 128
#define RUN_SHIFT_MAX 7
/* Once a program is in debt, a young process's stack counts several times: most end before anyone asks. */
#define YOUNG_NS 4000000000ULL
#define YOUNG_DEBT_FACTOR 4
#define NOT_DRAWN (-1)

/* All processes of a user's program share one, so the compilers of a build cost little, and nobody else's detail. CPUs
 * race on it, which can only move a draw. */
struct budget {
        __u64 paid_off_ns;
        __u32 run_shift, n_left, drawn;
};

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(max_entries, BUDGETS);
        __type(key, __u32);
        __type(value, struct budget);
} touch_budgets SEC(".maps");

/* Past RUN_SHIFT_MAX if even that would be too many stacks. The ring counts from a quarter on. */
static __always_inline __u64 budget_run_shift(const struct budget *budget, __u64 anon_bytes, __u64 now_ns) {
        __u64 n_owed = budget->paid_off_ns > now_ns ? (budget->paid_off_ns - now_ns) / STACK_DEBT_NS : 0;
        __u64 n_free = FREE_STACKS + (anon_bytes >> (memory_settings.page_shift + memory_settings.block_shift));
        __u64 ring_parts = ring_used_bytes() * 32 / settings.ring_bytes;

        n_free = n_free < FREE_STACKS_MAX ? n_free : FREE_STACKS_MAX;
        __u64 for_debt = n_owed > n_free ? 1 + (n_owed - n_free) / STACKS_PER_DOUBLING : 0;
        __u64 for_ring = ring_parts > 8 ? ring_parts - 8 : 0;
        for_ring = for_ring < RUN_SHIFT_MAX ? for_ring : RUN_SHIFT_MAX;
        return for_debt > for_ring ? for_debt : for_ring;
}

/* Returns the shift of the run that the current task's page stands for, or NOT_DRAWN. */
__noinline int page_draw(__u64 anon_bytes, __u64 now_ns) {
        struct task_struct *task = (void *) bpf_get_current_task();
        __u32 slot = (task_executable(task) + BPF_CORE_READ(task, real_cred, uid.val)) % BUDGETS;
        struct budget *budget = bpf_map_lookup_elem(&touch_budgets, &slot);

        if (!budget)
                return NOT_DRAWN;

        __u64 shift = budget_run_shift(budget, anon_bytes, now_ns);
        if (shift > RUN_SHIFT_MAX)
                return NOT_DRAWN;
        /* A long run would otherwise go on into a later process, which it may hardly touch. */
        if (budget->n_left - 1 >= 1U << RUN_SHIFT_MAX || budget->run_shift > shift + 1) {
                budget->run_shift = shift;
                budget->n_left = 1U << shift;
                budget->drawn = bpf_get_prandom_u32() & ((1U << shift) - 1);
        }
        if (--budget->n_left != budget->drawn)
                return NOT_DRAWN;

        bool is_dear = shift > 0 && shift < RUN_SHIFT_MAX - 1 &&
                       now_ns - BPF_CORE_READ(task, group_leader, start_boottime) < YOUNG_NS;
        budget->paid_off_ns = (budget->paid_off_ns > now_ns ? budget->paid_off_ns : now_ns) +
                              STACK_DEBT_NS * (is_dear ? YOUNG_DEBT_FACTOR : 1);
        return (int) budget->run_shift;
}
