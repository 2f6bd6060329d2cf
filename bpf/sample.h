/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* One sample of the current thread, from any program that has a context to take a kernel stack from. */
#pragma once

#include "bpf/cgroup.h"
#include "bpf/runtimes/runtimes.h"
#include "bpf/stack.h"
#include "bpf/task.h"

#define RECENT_SLOTS 4096
#define RECENT_NS (30 * 1000000000ULL)
#define NEW_PROGRAM_WAKE_NS 50000000ULL
#define NEW_PROGRAM_WAKE_BURST 40
#define NEW_PROCESS_WAKE_NS 250000000ULL
/* At this age a process wakes the daemon once more, as its first sample may have come before its libraries. */
#define PROCESS_SETTLED_NS 30000000ULL
/* It also does, with less urgency, whenever it has mapped more code, and now and then while it is this young: a plug-in
 * may be loaded in the place of another, and its file be gone within the second. */
#define PROCESS_YOUNG_NS 4000000000ULL

/* What has woken the daemon lately, indexed by a few bits of its identity. A collision costs at most a wake-up. */
struct recent {
        __u64 processes[RECENT_SLOTS];
        struct {
                __u64 identity, time_ns;
        } programs[RECENT_SLOTS];
        __u64 next_program_wake_ns, process_wake_ns;
};

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(max_entries, 1);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(struct recent));
} recent SEC(".maps");

/* Whether to wake the daemon, so that it opens a new process's files while they exist. A program that it has not seen
 * lately is urgent; the thousandth compiler of a build is not. */
__noinline int process_needs_wakeup(__u32 pid, __u64 start_ns, __u64 now_ns) {
        struct task_struct *task = (void *) bpf_get_current_task();
        __u64 has_settled = now_ns - start_ns > PROCESS_SETTLED_NS;
        __u64 age_ns = now_ns - start_ns < PROCESS_YOUNG_NS ? now_ns - start_ns : PROCESS_YOUNG_NS;
        __u64 process = start_ns + 2 * BPF_CORE_READ(task, self_exec_id) + has_settled +
                        (age_ns / NEW_PROCESS_WAKE_NS << 16) + (BPF_CORE_READ(task, mm, exec_vm) << 24);
        struct recent *seen = bpf_map_lookup_elem(&recent, &(__u32){ 0 });

        if (!seen || seen->processes[pid % RECENT_SLOTS] == process)
                return false;

        __u64 program = task_executable(task) + has_settled;
        __u64 slot = program % RECENT_SLOTS, next_ns = seen->next_program_wake_ns;
        if (seen->programs[slot].identity != program || now_ns > seen->programs[slot].time_ns + RECENT_NS) {
                if (next_ns > now_ns + NEW_PROGRAM_WAKE_BURST * NEW_PROGRAM_WAKE_NS)
                        return false;
                seen->next_program_wake_ns = (next_ns > now_ns ? next_ns : now_ns) + NEW_PROGRAM_WAKE_NS;
        } else if (now_ns < seen->process_wake_ns + NEW_PROCESS_WAKE_NS)
                return false;

        seen->process_wake_ns = now_ns;
        seen->programs[slot].identity = program;
        seen->programs[slot].time_ns = now_ns;
        seen->processes[pid % RECENT_SLOTS] = process;
        return true;
}

/* How far a stream may fill the ring. The rest is kept for the window, and then for the records of processes. */
static __always_inline __u64 stream_room_bytes(__u32 stream) {
        return settings.ring_bytes / 16 * (stream == STREAM_WINDOW ? 15 : 10);
}

/* What is left for user stacks. The last eighth of the ring that the stream may use takes registers without them, so
 * that under overload every thread's share stays true. */
static __always_inline __u64 stream_stack_room_bytes(__u32 stream) {
        __u64 used = ring_used_bytes() + settings.ring_bytes / 8, room = stream_room_bytes(stream);

        return used < room ? room - used : 0;
}

/* Fills the stage with all but the kernel stack. Returns how much it copied. */
__noinline __u32 sample_describe(__u32 stage_index, __u32 stream, __u64 value, __u32 with_stack) {
        struct task_struct *task = (void *) bpf_get_current_task();
        __u64 cgroup = cgroup_announce(stage_index, (__u64) task);
        __u64 room_bytes = with_stack ? stream_stack_room_bytes(stream) : 0;
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return 0;
        stage->sample = (struct record_sample){ header_now(RECORD_SAMPLE), .value = value, .stream = stream };
        task_describe(&stage->sample.task, task, cgroup);
        if (!stage->sample.task.pid || !task_has_program(task) || BPF_CORE_READ(task, flags) & PF_NO_USER_CODE)
                return 0;

        stack_copy_registers(stage_index);
        if (room_bytes > 0) {
                runtimes_begin(stage_index);
                stack_copy(stage_index);
                runtimes_copy(stage_index);
        }

        __u32 copied_bytes = stack_size_bytes(&stage->user);
        if (copied_bytes > room_bytes) {
                stack_clear(&stage->user);
                stage->user.flags |= USER_STACK_SKIPPED;
        }
        stage->sample.user_bytes = stack_size_bytes(&stage->user);
        return copied_bytes;
}

/* `pc` stands in if the kernel cannot walk its stack. */
static __always_inline void sample_add_kernel_stack(struct stage *stage, void *context, __u64 pc) {
        const __u64 max_bytes = RECORD_KERNEL_FRAMES_MAX * sizeof(__u64);
        __u64 offset = stage->sample.user_bytes;

        OPAQUE(offset);
        if (offset > sizeof(stage->user) + STAGE_TAIL_BYTES - max_bytes)
                return;

        __u64 *frames = (void *) &stage->user + (offset & ~7ULL);
        long n = bpf_get_stack(context, frames, max_bytes, 0);
        if (n <= 0)
                frames[0] = pc;
        stage->sample.n_kernel = n > 0 ? (__u64) n / sizeof(__u64) : 1;
}

static __always_inline struct perf_event *sample_event(struct bpf_perf_event_data *context) {
        return BPF_CORE_READ((struct bpf_perf_event_data_kern *) context, event);
}

/* Whether this sample is the last before the kernel pauses the event. */
static __always_inline bool event_is_throttled(struct perf_event *event) {
        return BPF_CORE_READ(event, hw.interrupts) == INTERRUPTS_THROTTLED;
}

/* 0 in user code. */
static __always_inline __u64 sample_kernel_pc(struct bpf_perf_event_data *context) {
        __u64 pc = REGS_PC(&context->regs);

        OPAQUE(pc);
        return REGS_IN_KERNEL(&context->regs) ? pc : 0;
}

/* The idle task leaves its own stack only to handle an interrupt, which is work. */
static __always_inline bool sample_is_idle(struct bpf_perf_event_data *context) {
        struct task_struct *task = bpf_get_current_task_btf();
        __u64 sp = REGS_SP(&context->regs);

        return task->pid == 0 && sp >= (__u64) task->stack && sp <= (__u64) bpf_task_pt_regs(task);
}

static __always_inline void sample_count_lost(__u32 stream) {
        count(stream == STREAM_WINDOW ? COUNTER_WINDOW_LOST(bpf_get_smp_processor_id()) : COUNTER_STREAM_LOST(stream));
}

/* A worker says what it is doing by writing over its arguments, and the kernel sends no word of that. */
__noinline int sample_add_title(__u32 stage_index) {
        struct task_struct *task = (void *) bpf_get_current_task();
        struct stage *stage = stage_at(stage_index);

        if (!stage || !stage->sample.user_bytes)
                return 0;

        __u64 offset = stage->sample.user_bytes + stage->sample.n_kernel * sizeof(__u64);
        OPAQUE(offset);
        if (offset > sizeof(stage->user) + STAGE_TAIL_BYTES - RECORD_TITLE_MAX_BYTES)
                return 0;

        long n = bpf_probe_read_user_str((void *) &stage->user + offset, RECORD_TITLE_MAX_BYTES,
                                         (void *) BPF_CORE_READ(task, mm, arg_start));
        stage->sample.title_bytes = n > 0 ? n : 0;
        return 0;
}

/* Sends the stage's sample, and releases the stage. */
__noinline int sample_send(__u32 stage_index) {
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return 0;

        struct record_sample *sample = &stage->sample;
        __u64 size = sizeof(*sample) + sample->user_bytes + sample->n_kernel * sizeof(__u64) + sample->title_bytes;
        bool wake = sample->user_bytes &&
                    process_needs_wakeup(sample->task.pid, sample->task.start_ns, sample->header.time_ns);
        OPAQUE(size);
        if (size > sizeof(*sample) + sizeof(stage->user) + STAGE_TAIL_BYTES || !ring_send(sample, size, wake))
                sample_count_lost(sample->stream);
        stage_release(stage);
        return 0;
}

/* `value` is the period that the sample stands for. `kernel_pc` is 0 if it was taken in user code. Returns how much it
 * copied. */
static __always_inline __u32 sample_take(void *context, __u32 stream, __u64 value, __u64 kernel_pc, bool with_stack) {
        __u32 stage_index = ring_used_bytes() < stream_room_bytes(stream) ? stage_claim() : NO_STAGE;
        struct stage *stage = stage_at(stage_index);

        if (!stage) {
                sample_count_lost(stream);
                return 0;
        }

        __u32 copied_bytes = sample_describe(stage_index, stream, value, with_stack);
        if (kernel_pc)
                sample_add_kernel_stack(stage, context, kernel_pc);
        sample_add_title(stage_index);
        sample_send(stage_index);
        return copied_bytes;
}
