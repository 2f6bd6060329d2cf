/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* A thread's wait, from its start to the record of its end. */
#pragma once

#include <linux/futex.h>

#include "bpf/waits/call.h"
#include "bpf/waits/object.h"

/* Under a storm, records go at this many times the rate of stacks, and are charged half as much in all. */
#define RECORDS_PER_STACK 4
#define CROWDED_GRAIN_NS 250000ULL
#define PHASE_BITS 20

struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, WAIT_THREADS_MAX);
        __type(key, __u32);
        __type(value, struct wait_thread);
} threads SEC(".maps");

const struct wait_thread blank_thread = {};

static __always_inline struct wait_thread *thread_find(__u32 id) {
        return bpf_map_lookup_elem(&threads, &id);
}

static __always_inline struct wait_thread *thread_add(__u32 id) {
        struct wait_thread *thread = thread_find(id);

        if (thread)
                return thread;
        bpf_map_update_elem(&threads, &id, &blank_thread, BPF_NOEXIST);
        thread = thread_find(id);
        if (thread)
                thread->phase = bpf_get_prandom_u32() % (1 << PHASE_BITS);
        else
                count(COUNTER_STREAM_LOST(wait_settings.stream));
        return thread;
}

/* Blanks the wait, and says whose it is. The caller sets its start last, as the daemon may be reading it. */
static __noinline void wait_prepare(struct wait *wait, __u64 task_address, __u64 identity, enum wait_type type) {
        struct task_struct *task = (void *) task_address;
        struct wait_inner_id inner = wait->inner;
        __u32 pid = wait->pid;

        if (wait->identity != identity) {
                struct pid *ids = BPF_CORE_READ(task, thread_pid);
                struct upid *innermost = (void *) __builtin_preserve_access_index(&ids->numbers) +
                                         BPF_CORE_READ(ids, level) * bpf_core_type_size(struct upid);

                inner = (struct wait_inner_id){ BPF_CORE_READ(innermost, ns, ns.inum), BPF_CORE_READ(innermost, nr) };
                pid = task_pid(task);
        }
        __builtin_memset(wait, 0, sizeof(*wait));
        wait->identity = identity;
        wait->inner = inner;
        wait->pid = pid;
        wait->cpu = bpf_get_smp_processor_id();
        wait->type = type;
}

static __always_inline bool futex_operation_waits(__u32 operation) {
        __u32 command = operation & 0x7f;

        return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
               command == FUTEX_LOCK_PI2 || command == FUTEX_WAIT_REQUEUE_PI;
}

/* Why a task is off the CPU. */
struct sleep {
        struct system_call call;
        enum wait_type type;
        enum wait_call class;
};

/* Of a task that is asleep or about to be. A thread of the kernel's that can be interrupted waits for work. */
static __always_inline void sleep_read(struct sleep *sleep, struct task_struct *task, __u32 state) {
        struct system_call *call = &sleep->call;

        sleep->type = state & TASK_UNINTERRUPTIBLE ? WAIT_UNINTERRUPTIBLE : WAIT_SLEEP;
        if (!(state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE)))
                return;
        if (task->flags & (PF_KTHREAD | PF_NO_USER_CODE)) {
                sleep->class = CALL_EVENTS;
                return;
        }
        system_call_read(task, call);
        if (call->is_futex) {
                if (sleep->type == WAIT_SLEEP && futex_operation_waits(call->arguments[1]))
                        sleep->type = WAIT_FUTEX;
                return;
        }
        sleep->class = call_classify(call->number, call->arguments[0], call->arguments[1]);
        if (sleep->type == WAIT_SLEEP && sleep->class >= CALL_FLOCK)
                sleep->type = WAIT_FILE_LOCK;
        else if (sleep->type == WAIT_SLEEP && sleep->class == CALL_SEMAPHORE)
                sleep->type = WAIT_SEMAPHORE;
}

/* The run queue of the task's cgroup; NULL in a kernel that has no CPU limits. */
static __always_inline struct cfs_rq *task_limited_queue(struct task_struct *task) {
        return bpf_core_field_exists(struct cfs_rq, throttle_count) ? BPF_CORE_READ(task, se.cfs_rq) : NULL;
}

static __always_inline bool task_is_throttled(struct task_struct *task) {
        struct cfs_rq *queue = task_limited_queue(task);

        return queue && BPF_CORE_READ(queue, throttle_count) > 0;
}

static __always_inline __u64 task_throttled_ns(struct task_struct *task) {
        if (!bpf_core_field_exists(struct cfs_rq, throttled_clock_pelt_time))
                return 0;
        return BPF_CORE_READ(task_limited_queue(task), throttled_clock_pelt_time);
}

/* Exact from the moment that the task is switched out. */
static __always_inline __u64 task_runtime_ns(struct task_struct *task) {
        return BPF_CORE_READ(task, se.sum_exec_runtime);
}

/* An idle kernel worker waits for nothing. A program's own lock may sleep on a timer or in poll(), and only the names
 * in its stack will tell. */
static __always_inline bool sleep_is_wanted(struct task_struct *task, __u32 state, const struct sleep *sleep,
                                            __u32 wants) {
        bool may_be_lock = sleep->type >= WAIT_FUTEX ||
                           (sleep->type == WAIT_SLEEP && (sleep->class == CALL_TIMER || sleep->class == CALL_EVENTS));

        if (task->flags & PF_KTHREAD)
                return !(state & TASK_NOLOAD) && wants & WANT_SLEEPS;
        return wants & (may_be_lock ? WANT_LOCKS | WANT_SLEEPS : WANT_SLEEPS);
}

static __always_inline void wait_set_futex(struct wait *wait, struct task_struct *task,
                                           const struct system_call *call) {
        wait->lock = (struct wait_lock){ task_program(task), call->arguments[0] };
        wait->operation = call->arguments[1];
        wait->expected = call->arguments[2];
        if (call->arguments[3])
                wait->flags |= WAIT_HAS_TIMEOUT;
}

/* For a call that is not futex(). `detail` is from call_detail_address(), or zeroes. */
static __noinline void wait_set_call(struct wait *wait, __u64 task_address, const struct sleep *sleep,
                                     const union call_detail *detail) {
        __u32 first = sleep->call.arguments[0];

        wait->call = sleep->class;
        if (sleep->class == CALL_SEMAPHORE)
                wait->lock = (struct wait_lock){ wait->inner.pid_namespace, (__u64) first << 16 | detail->semaphore };
        if (sleep->class == CALL_POLL_ONE) {
                first = detail->poll.fd;
                wait->call = !detail->poll.events            ? CALL_EVENTS
                             : detail->poll.events & POLLOUT ? CALL_OUTPUT
                                                             : CALL_INPUT;
        }

        __u64 file = wait->call >= CALL_INPUT ? task_file(task_address, first) : 0, peer;
        if (!file)
                return;
        wait->object = object_announce(task_address, file, wait->identity);
        if (sleep->type == WAIT_FILE_LOCK) {
                wait->lock.address = hash_add((__u64) BPF_CORE_READ((struct file *) file, f_inode), detail->lock_start);
                wait->words_ns = bpf_ktime_get_boot_ns();
                peer = file_lock_holder(task_address, file, sleep->class == CALL_FLOCK);
        } else
                peer = file_peer(file);
        wait->peer_site = peer ? site_of_process(peer) : 0;
}

/* Times shorter than this are sampled. If the daemon falls behind, it doubles with each 64th of the ring past half, so
 * that the result grows coarser instead of losing time. */
static __always_inline __u64 wait_grain_ns(__u64 now_ns) {
        __u64 grain_ns = site_spacing_ns(now_ns) / RECORDS_PER_STACK,
              used = ring_used_bytes() * 64 / (settings.ring_bytes ?: 1);

        return used < 32 ? grain_ns : grain_ns + (CROWDED_GRAIN_NS << (used < 44 ? used - 32 : 12));
}

/* These may go on a little after stacks have had to stop. */
static __always_inline void note_send(struct record_note *note, enum record_type type, __u64 size_bytes) {
        *note = (struct record_note){ header_now(type), .stream = wait_settings.stream };
        debt_add(note->header.time_ns, wait_settings.stack_cost_ns / RECORDS_PER_STACK / 2);
        if (ring_used_bytes() >= stream_room_bytes(note->stream) + settings.ring_bytes / 16 ||
            !ring_send(note, size_bytes, false))
                count(COUNTER_STREAM_LOST(wait_settings.stream));
}

/* Think of a thread's short waits as laid end to end, with a mark at every grain. Those that get a mark are sent, each
 * for a whole grain. So a wait's chance is in proportion to its length, and the thread's total is off by less than one
 * grain. */
static __noinline void wait_send(struct wait_thread *thread, struct wait *wait) {
        __u64 length_ns = wait->end_ns - wait->start_ns, grain_ns = wait_grain_ns(wait->end_ns);
        struct record_wait record;

        if (length_ns < grain_ns) {
                thread->phase += (length_ns << PHASE_BITS) / grain_ns;
                if (thread->phase < 1 << PHASE_BITS) {
                        wait->start_ns = 0;
                        return;
                }
                thread->phase -= 1 << PHASE_BITS;
        }
        record.wait = *wait;
        record.weighed_ns = length_ns < grain_ns ? grain_ns : length_ns;
        wait->start_ns = 0; /* first, as the ring's own lock can be contended */
        note_send(&record.note, RECORD_WAIT, sizeof(record));
}
