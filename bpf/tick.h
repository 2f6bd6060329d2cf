/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* A tick of a sampling clock. At thousands of Hz, copying a deep stack can outlast the period, which does two harms.
 * The timer skips ticks, which would count as idle and take from the share of just that thread. And when timers keep
 * falling due during their own interrupt, the kernel stops all of that CPU's, for up to 100 ms. */
#pragma once

#include "bpf/sample.h"

/* Copying a stack takes less than this for each byte. A hypervisor can make a small one seem slow. */
#define COPY_MAX_NS_PER_BYTE 4
/* No copy skips more. In a longer gap, the thread may have done anything. */
#define MADE_UP_TICKS_MAX 8

struct tick {
        __u64 period_ns;
        __u32 stream;
        bool is_wanted;
        bool has_holes; /* the clock leaves out user or kernel time, so a gap tells nothing */
};

/* What a stream knows of its last tick on one CPU. */
struct last_tick {
        __u64 event_id, task;
        __u64 due_ns;        /* of the event's count: each whole period past it is a skipped tick; 0 if none can be */
        __u64 rest_until_ns; /* the task's samples go without stacks until then */
};

static __always_inline bool copy_may_overrun(__u64 size_bytes, __u64 period_ns) {
        return size_bytes * COPY_MAX_NS_PER_BYTE >= period_ns;
}

/* The time that the clock has run. A thread's own stands still while it is off the CPU. */
static __always_inline __u64 clock_count_ns(struct perf_event *event) {
        __u64 count_ns = 0;

        bpf_core_read(&count_ns, sizeof(count_ns), &event->count);
        return count_ns;
}

/* Takes the tick's sample, and makes up for ticks that were skipped since a large one. Returns how many it could not.
 */
static __always_inline __u64 tick_take(struct bpf_perf_event_data *context, struct last_tick *last, struct tick tick) {
        struct perf_event *event = sample_event(context);
        __u64 pc = sample_kernel_pc(context), task = bpf_get_current_task(), start_ns = bpf_ktime_get_ns();
        __u64 event_id = BPF_CORE_READ(event, id), count_ns = clock_count_ns(event);

        /* Counting on from the first large sample, and not from each, keeps the lateness of ticks from adding up. */
        __u64 due_ns = last->due_ns && last->event_id == event_id ? last->due_ns : count_ns - tick.period_ns / 2;
        __u64 n_skipped = count_ns > due_ns ? (count_ns - due_ns) / tick.period_ns : 0;
        __u64 n_made_up = tick.is_wanted && last->task == task && n_skipped <= MADE_UP_TICKS_MAX ? n_skipped : 0;
        bool is_resting = last->task == task && start_ns < last->rest_until_ns;

        __u64 copied_bytes = tick.is_wanted ? sample_take(context, tick.stream, tick.period_ns, pc, !is_resting) : 0;
        bool is_large = copy_may_overrun(copied_bytes, tick.period_ns);
        /* Another clock may be copying the stacks for which this one has no room. */
        bool is_crowded = tick.is_wanted && copy_may_overrun(RECORD_STACK_MAX_BYTES, tick.period_ns) &&
                          stream_stack_room_bytes(tick.stream) == 0;

        /* Resting for as long as the copy took leaves the thread half of its time. */
        if (!is_resting)
                last->rest_until_ns = is_large ? 2 * bpf_ktime_get_ns() - start_ns : 0;
        /* The gap of a throttled event is counted from the kernel's own record of it. */
        bool may_skip = (is_large || is_resting || is_crowded) && !tick.has_holes && !event_is_throttled(event);
        last->due_ns = may_skip ? due_ns + (n_skipped + 1) * tick.period_ns : 0;
        last->event_id = event_id;
        last->task = task;

        for (__u32 i = 0; i < n_made_up && i < MADE_UP_TICKS_MAX; i++)
                sample_take(context, tick.stream, tick.period_ns, pc, false);
        return n_skipped - n_made_up;
}
