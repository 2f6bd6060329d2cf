// SPDX-License-Identifier: MIT OR GPL-2.0
/* The programs behind `record` and `top -e`. They are loaded when the first recording starts. */
#include "bpf/events/record.h"
#include "bpf/tick.h"

#define PF_FORKNOEXEC 0x40
#define FAULTS_MAX 4096

/* A recording with a period may run this far ahead of its rate limit, so that a short burst is whole. */
#define BURST_NS (10 * 1000000000ULL)
/* One with a frequency doubles its period each time it is this many samples further ahead. */
#define SAMPLES_PER_DOUBLING 256
#define DOUBLINGS_MAX 24
#define GOAL_STALE_NS 100000000ULL
/* When the interrupts of hardware counters are slow on average, the kernel lowers perf_event_max_sample_rate for good,
 * and for everyone. So an ordinary user's samples copy no more than this on average. */
#define COUNTER_COPY_BYTES (32 * 1024)

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
        long long counter;
} atomic_long_t;

struct percpu_counter {
        long long count;
};

struct mm_rss_stat {
        atomic_long_t count[4];
};

struct mm_struct___percpu {
        struct percpu_counter rss_stat[4];
        atomic_long_t hugetlb_usage;
};

struct mm_struct___atomic {
        struct mm_rss_stat rss_stat;
};

#pragma clang attribute pop

const volatile __u64 page_bytes = 0;

struct watch watches[STREAMS_MAX];
__u32 n_watches; /* no active one has a higher number */
/* By a tracepoint's cookie: the streams that it feeds, and zeroes. */
__u8 listeners[TRACEPOINTS_MAX][TRACEPOINT_LISTENERS_MAX];

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, STREAMS_MAX);
        __type(key, __u32);
        __type(value, struct pace);
} paces SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
        __uint(max_entries, STREAMS_MAX);
        __type(key, __u32);
        __type(value, struct clock);
} clocks SEC(".maps");

/* A program on a tracepoint runs for every thread, whichever its perf event was opened on. So it needs a list. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, MEMBERS_MAX);
        __type(key, struct member);
        __type(value, __u8);
} members SEC(".maps");

/* By thread: its process's resident pages when its latest page fault began. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, FAULTS_MAX);
        __type(key, __u32);
        __type(value, __s64);
} faults SEC(".maps");

/* Small changes reach these counters only in batches, but a huge page does at once. */
__noinline __s64 resident_pages(void) {
        struct task_struct *task = (void *) bpf_get_current_task();
        struct mm_struct___percpu *mm = (void *) BPF_CORE_READ(task, mm);
        struct mm_struct___atomic *old = (void *) mm;
        __s64 pages = bpf_core_field_exists(mm->hugetlb_usage) ? BPF_CORE_READ(mm, hugetlb_usage.counter) : 0;

        /* Those of files, anonymous ones, and shared memory. The third counter is of swap. */
        if (bpf_core_field_exists(mm->rss_stat[0].count))
                pages += BPF_CORE_READ(mm, rss_stat[0].count) + BPF_CORE_READ(mm, rss_stat[1].count) +
                         BPF_CORE_READ(mm, rss_stat[3].count);
        else if (bpf_core_field_exists(old->rss_stat.count))
                pages += BPF_CORE_READ(old, rss_stat.count[0].counter) + BPF_CORE_READ(old, rss_stat.count[1].counter) +
                         BPF_CORE_READ(old, rss_stat.count[3].counter);
        return pages;
}

static __always_inline void fault_begin(void) {
        __u32 tid = (__u32) bpf_get_current_pid_tgid();
        __s64 pages = resident_pages();

        bpf_map_update_elem(&faults, &tid, &pages, BPF_ANY);
}

/* A huge page stands in for one page of 8-byte page table entries. */
static __always_inline __u64 fault_pages(void) {
        __u32 tid = (__u32) bpf_get_current_pid_tgid();
        const __s64 *before = bpf_map_lookup_elem(&faults, &tid);
        __u64 huge = page_bytes / 8;

        return before && resident_pages() - *before >= (__s64) (huge * 3 / 4) ? huge : 1;
}

static __always_inline bool stream_has_member(const struct watch *watch, struct task_struct *task) {
        struct member member = { watch->serial, task_tid((__u64) task) };

        return bpf_map_lookup_elem(&members, &member) &&
               !(member.tid == watch->held_pid && BPF_CORE_READ(task, flags) & PF_FORKNOEXEC);
}

/* Hits until the next sample. It is random, so as not to fall in step with a loop, and grows as the ring buffer fills.
 */
static __always_inline __u64 next_goal(const struct watch *watch, const struct pace *pace, __u64 now_ns) {
        __u64 doublings = (pace->next_ns - now_ns) / (watch->sample_ns * SAMPLES_PER_DOUBLING);
        __u64 sixteenths = ring_used_bytes() / (settings.ring_bytes / 16 ?: 1);

        doublings += sixteenths > 4 ? 2 * (sixteenths - 4) : 0;

        __u64 period = 1ULL << (doublings < DOUBLINGS_MAX ? doublings : DOUBLINGS_MAX);
        return period / 2 + 1 + (bpf_get_prandom_u32() & (period - 1));
}

/* Adds a hit to the sample to come, and returns whether that is due. */
static __always_inline bool pace_count_hit(const struct watch *watch, struct pace *pace, __u64 now_ns) {
        __u64 weight = watch->flags & WATCH_BYTES ? fault_pages() : 1;

        /* What is left over from a burst has nothing to do with the hit that comes long after. */
        if (!watch->period && now_ns > pace->goal_ns + GOAL_STALE_NS)
                pace->value = pace->progress = pace->goal = 0;
        pace->value += watch->flags & WATCH_BYTES ? weight * page_bytes : 1;
        pace->progress += watch->period ? 1 : weight;
        return pace->progress >= (watch->period ?: pace->goal);
}

/* Returns the value of the sample to take of the current thread, or 0. `period` is the kernel's, if it has one. */
__noinline __u64 stream_sample_value(__u32 stream, __u64 period, __u32 throttled) {
        struct task_struct *task = (void *) bpf_get_current_task();
        struct pace *pace = bpf_map_lookup_elem(&paces, &(__u32){ stream });
        __u64 index = stream;

        OPAQUE(index);
        if (!pace || index >= STREAMS_MAX)
                return 0;

        const struct watch *watch = &watches[index];
        if (!(watch->flags & WATCH_ACTIVE) || (watch->flags & WATCH_MEMBERS && !stream_has_member(watch, task)))
                return 0;
        if (watch->flags & WATCH_OWNER &&
            (BPF_CORE_READ(task, real_cred, euid.val) != watch->uid || !(task_flags((__u64) task) & TASK_TRACEABLE))) {
                pace->n_hidden++;
                return 0;
        }

        __u64 now_ns = bpf_ktime_get_boot_ns();
        pace->n_throttled += throttled;
        if (!(watch->flags & WATCH_EVERY_HIT))
                pace->value = period;
        else if (!pace_count_hit(watch, pace, now_ns))
                return 0;

        __u64 value = pace->value;
        pace->value = pace->progress = 0;
        if (pace->next_ns > now_ns + BURST_NS && watch->period) {
                pace->n_over_limit++;
                return 0;
        }
        pace->next_ns = (pace->next_ns > now_ns ? pace->next_ns : now_ns) + watch->sample_ns;
        pace->goal = next_goal(watch, pace, now_ns);
        pace->goal_ns = now_ns;
        return value;
}

static __always_inline void clock_overflow(struct bpf_perf_event_data *context, __u32 stream,
                                           const struct watch *watch) {
        struct clock *clock = bpf_map_lookup_elem(&clocks, &(__u32){ stream });
        struct pace *pace = bpf_map_lookup_elem(&paces, &(__u32){ stream });
        struct perf_event *event = sample_event(context);
        __u64 period_ns = watch->period ?: watch->sample_ns;

        if (!clock || !pace || !clock_tick(clock, event, period_ns, watch->flags & WATCH_ONE_MODE))
                return;

        bool is_wanted = !sample_is_idle(context) && stream_sample_value(stream, period_ns, event_is_throttled(event));
        pace->n_skipped += clock_sample(clock, context, stream, is_wanted);
}

/* An event that a new thread has inherited keeps the program, but not the cookie. */
SEC("perf_event")
int on_overflow(struct bpf_perf_event_data *context) {
        struct perf_event *event = sample_event(context);
        struct perf_event *opened = BPF_CORE_READ(event, parent) ?: event;
        __u64 cookie = BPF_CORE_READ(opened, bpf_cookie), stream = cookie % STREAMS_MAX;

        if (cookie & COOKIE_FAULT_BEGINS) {
                fault_begin();
                return 0;
        }
        if (watches[stream].flags & WATCH_CLOCK) {
                clock_overflow(context, stream, &watches[stream]);
                return 0;
        }

        __u64 value = stream_sample_value(stream, context->sample_period, event_is_throttled(event));
        struct pace *pace = bpf_map_lookup_elem(&paces, &(__u32){ stream });
        if (!value || !pace)
                return 0;

        __u64 size = pace->excess_bytes +
                     sample_take(context, stream, value, sample_kernel_pc(context), !pace->excess_bytes);
        if ((watches[stream].flags & (WATCH_OWNER | WATCH_EVERY_HIT)) == WATCH_OWNER)
                pace->excess_bytes = size > COUNTER_COPY_BYTES ? size - COUNTER_COPY_BYTES : 0;
        return 0;
}

/* The kernel takes a program only once for each tracepoint, so it serves all recordings. Returning 0 would hide the
 * hit from other tools. */
SEC("tracepoint")
int on_tracepoint(void *context) {
        const __u8 *streams = listeners[bpf_get_attach_cookie(context) % TRACEPOINTS_MAX];

        for (int i = 0; i < TRACEPOINT_LISTENERS_MAX; i++) {
                __u32 stream = streams[i];
                __u64 value = stream ? stream_sample_value(stream, 0, false) : 0;

                if (value)
                        sample_take(context, stream, value, !(watches[stream].flags & WATCH_USER_SIDE), true);
        }
        return 1;
}

/* Whoever has the parent as a member gets the child; 0 is nobody's member. */
__noinline int members_inherit(__u32 stream, __u32 parent_tid, __u32 tid) {
        __u64 index = stream;

        OPAQUE(index);
        if (index >= STREAMS_MAX || !(watches[index].flags & WATCH_MEMBERS))
                return 0;

        struct member parent = { watches[index].serial, parent_tid }, child = { parent.serial, tid };
        if (tid && bpf_map_lookup_elem(&members, &parent))
                bpf_map_update_elem(&members, &child, &(__u8){ 1 }, BPF_ANY);
        else
                bpf_map_delete_elem(&members, &child);
        return 0;
}

static __always_inline void members_follow(__u32 parent_tid, __u32 tid) {
        for (__u32 stream = 0; stream < STREAMS_MAX && stream < n_watches; stream++)
                members_inherit(stream, parent_tid, tid);
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context) {
        members_follow(task_tid(context->args[0]), task_tid(context->args[1]));
        return 0;
}

SEC("raw_tp/sched_process_exit")
int on_thread_exit(void *context) {
        members_follow(0, task_tid(bpf_get_current_task()));
        return 0;
}
