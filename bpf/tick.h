/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* From the ticks of a clock's timer to samples.
 *
 * The timer runs a little faster than the sampling rate, so as not to be in step with a program: see
 * sampler_timer_period(). The surplus ticks are dropped here, at random.
 *
 * Ticks also go missing, and would count as idle. The kernel withholds one that interrupts another BPF program on a
 * tracepoint, kprobe or perf event. And at thousands of Hz, copying a deep stack can outlast the period, or the quarter
 * of it that Linux 7.3 allows: the timer then skips ticks, and when timers keep falling due during their own interrupt,
 * the kernel stops all of that CPU's for up to 100 ms. Any other tick that is skipped because the one before it came
 * late is taken for a hypervisor's steal. */
#pragma once

#include "bpf/sample.h"

/* Copying a stack takes less than this for each byte. A hypervisor can make a small one seem slow. */
#define COPY_MAX_NS_PER_BYTE 4
/* No copy skips more. In a longer gap, the thread may have done anything. */
#define MADE_UP_SAMPLES_MAX 8
/* Steal just after a tick leaves the same gap as withheld ticks do. So gaps are reported only while they recur: when
 * they are over GAP_BURST ahead of one in GAP_TICKS ticks. */
#define GAP_TICKS 64
#define GAP_BURST 3

/* One stream's clock on one CPU. */
struct clock {
        __u64 period_ns; /* of samples */
        __s64 surplus_ns, drop_at_ns;

        /* Of the last tick. */
        __u64 event_id, n_switches, timer_period_ns;
        __u64 count_ns, handled_ns;

        /* Of the last sample. */
        __u64 task, n_made_up;
        __u64 backoff_until_ns; /* the task's samples go without stacks until then */
        bool may_overrun;

        /* Not yet reported. */
        __u64 skipped_ns, withheld_ns;
        __u64 gap_score;
};

/* Notes the ticks that went missing since the last. Returns the time that this one stands for. */
static __always_inline __u64 clock_advance(struct clock *clock, struct perf_event *event) {
        struct task_struct *task = (void *) bpf_get_current_task();
        __u64 id = BPF_CORE_READ(event, id), step_ns = BPF_CORE_READ(event, hw.sample_period);
        __u64 due_ns = BPF_CORE_READ(event, hw.hrtimer._softexpires), now_ns = bpf_ktime_get_ns();
        __u64 n_late = now_ns > due_ns ? (now_ns - due_ns) / step_ns : 0, n_missing = 0, n_withheld = 0;
        __u64 n_switches =
                BPF_CORE_READ(event, hw.target) ? BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw) : 0;
        __u64 count_ns = 0;

        /* The event's count when the tick was due. A thread's own stands still while it is off the CPU. */
        bpf_core_read(&count_ns, sizeof(count_ns), &event->count);
        count_ns -= now_ns - due_ns;

        __u64 passed_ns = id == clock->event_id && count_ns > clock->count_ns ? count_ns - clock->count_ns : step_ns;
        bool was_restarted = step_ns != clock->timer_period_ns;
        if (!was_restarted && passed_ns > step_ns + step_ns / 2) {
                n_missing = (passed_ns - step_ns / 2) / step_ns;
                if (!clock->may_overrun && n_switches == clock->n_switches && due_ns > clock->handled_ns)
                        n_withheld = (due_ns - clock->handled_ns) / step_ns;
        }
        if (clock->may_overrun)
                clock->skipped_ns += (n_late + n_missing) * step_ns;

        if (!clock->gap_score)
                clock->withheld_ns = 0;
        else
                clock->gap_score--;
        if (n_withheld && clock->gap_score <= 2 * GAP_BURST * GAP_TICKS)
                clock->gap_score += GAP_TICKS;
        clock->withheld_ns += n_withheld * step_ns;

        clock->event_id = id;
        clock->n_switches = n_switches;
        clock->timer_period_ns = step_ns;
        clock->count_ns = count_ns + n_late * step_ns;
        clock->handled_ns = now_ns;
        return was_restarted && passed_ns < 2 * clock->period_ns ? passed_ns : step_ns;
}

static __always_inline __s64 random_below(__u64 limit) {
        return (__s64) (limit / 1024 * (bpf_get_prandom_u32() % 1024));
}

/* Whether the tick is a sample. One is dropped for each period of surplus, at a random point of it: every tick has the
 * same chance, and the count of samples is never off by more than one. A clock `has_holes` if it leaves out user or
 * kernel time, so that its gaps tell nothing. */
static __always_inline bool clock_tick(struct clock *clock, struct perf_event *event, __u64 period_ns, bool has_holes) {
        bool is_throttled = event_is_throttled(event);

        if (clock->period_ns != period_ns)
                *clock = (struct clock){ period_ns, .drop_at_ns = random_below(period_ns) };
        clock->surplus_ns += (__s64) (period_ns - clock_advance(clock, event));
        /* The gap of a throttled event is counted from the kernel's own record of it. */
        if (has_holes || is_throttled) {
                clock->event_id = 0;
                clock->may_overrun = false;
        }
        if (clock->surplus_ns <= clock->drop_at_ns || is_throttled)
                return true;
        clock->surplus_ns -= (__s64) period_ns;
        clock->drop_at_ns = random_below(period_ns);
        return false;
}

static __always_inline bool copy_may_overrun(__u64 size_bytes, __u64 period_ns) {
        return size_bytes * COPY_MAX_NS_PER_BYTE >= period_ns;
}

static __always_inline __u64 take_periods(__u64 *time_ns, __u64 period_ns) {
        __u64 n = *time_ns / period_ns;

        *time_ns -= n * period_ns;
        return n;
}

/* Takes the sample if it is wanted, and makes up for those that were skipped since a large one. Returns how many are
 * lost. */
static __always_inline __u64 clock_sample(struct clock *clock, struct bpf_perf_event_data *context, __u32 stream,
                                          bool is_wanted) {
        __u64 pc = sample_kernel_pc(context), task = bpf_get_current_task(), start_ns = clock->handled_ns;
        __u64 period_ns = clock->period_ns, n_skipped = take_periods(&clock->skipped_ns, period_ns);
        __u64 n_made_up = is_wanted && clock->task == task && n_skipped <= MADE_UP_SAMPLES_MAX ? n_skipped : 0;
        bool backs_off = clock->task == task && start_ns < clock->backoff_until_ns;

        __u64 copied_bytes = is_wanted ? sample_take(context, stream, period_ns, pc, !backs_off) : 0;
        bool is_large = copy_may_overrun(copied_bytes, period_ns);
        /* Another clock may be copying the stacks for which this one has no room. */
        bool is_crowded = is_wanted && copy_may_overrun(RECORD_STACK_MAX_BYTES, period_ns) &&
                          stream_stack_room_bytes(stream) == 0;

        /* Backing off for as long as the copy took leaves the thread half of its time. */
        if (!backs_off)
                clock->backoff_until_ns = is_large ? 2 * bpf_ktime_get_ns() - start_ns : 0;
        clock->may_overrun = (is_large || backs_off || is_crowded) && clock->event_id;
        clock->task = task;
        clock->n_made_up = n_made_up;

        for (__u32 i = 0; i < n_made_up && i < MADE_UP_SAMPLES_MAX; i++)
                sample_take(context, stream, period_ns, pc, false);
        clock->handled_ns = bpf_ktime_get_ns();
        return n_skipped - n_made_up +
               (clock->gap_score > GAP_BURST * GAP_TICKS ? take_periods(&clock->withheld_ns, period_ns) : 0);
}
