/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* All that the BPF programs and the daemon share: the ring buffer's records and the maps' values. Times are
 * CLOCK_BOOTTIME, and process IDs are those of the daemon's PID namespace. */
#pragma once

#include <linux/types.h>

#include "bpf/runtimes/table.h"

/* Registers go by their DWARF numbers. A 32-bit program's are in the places of the 64-bit ones that contain them. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define REGISTER_FP 6
#define REGISTER_SP 7
#define REGISTER_PC 16
#define REGISTER_COUNT 17
#elif defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define REGISTER_FP 29
#define REGISTER_LR 30
#define REGISTER_SP 31
#define REGISTER_PC 32
#define REGISTER_COUNT 33
#else
#error "cpuprof runs on x86-64 and arm64"
#endif

#define RECORD_KERNEL_FRAMES_MAX 127
#define RECORD_CHAIN_MAX 256
#define RECORD_STACK_MAX_BYTES (384 * 1024)
#define RECORD_UNBOUNDED_STACK_BYTES (64 * 1024)
#define RECORD_INTERPRETER_MAX_BYTES (128 * 1024)
#define RECORD_CMDLINE_MAX_BYTES 4096
#define RECORD_PATH_MAX_BYTES 4096
#define RECORD_TITLE_MAX_BYTES 128
#define RECORD_CGROUP_DEPTH_MAX 16
#define RECORD_CGROUP_NAME_MAX_BYTES 256

/* A cgroup in use is announced again this often, so the daemon can forget the others. */
#define CGROUP_ANNOUNCE_NS (30 * 1000000000ULL)

#define STREAM_WINDOW 0
#define STREAMS_MAX 256

enum record_type {
        RECORD_SAMPLE,
        RECORD_EXEC,
        RECORD_EXIT,
        RECORD_CGROUP,
        RECORD_WAIT, /* this and those after it are notes */
        RECORD_RELEASE,
        RECORD_PAGES,
        RECORD_SIZE, /* a record_task_note */
        RECORD_OBJECT,
        RECORD_HEAP,
};

struct record_header {
        __u32 type;
        __u32 cpu;
        __u64 time_ns;
};

/* The start of a record that only its stream understands. */
struct record_note {
        struct record_header header;
        __u32 stream;
        __u32 unused;
};

enum task_flag {
        TASK_KERNEL_THREAD = 1 << 0,
        TASK_TRACEABLE = 1 << 1, /* its user could ptrace it, as far as can be told */
        TASK_IN_FLUX = 1 << 2,   /* in exec or exit, where that cannot be told in full */
        TASK_FOREIGN = 1 << 3,   /* outside the daemon's PID namespace: its IDs are 0 */
};

struct record_task {
        __u64 start_ns; /* of the process */
        __u64 cgroup;   /* announced by an earlier RECORD_CGROUP; 0 is the root */
        __u32 pid, tid; /* 0 for an interrupt on an idle CPU */
        __u32 uid;
        __u32 flags;
        char comm[16];
};

/* The start of a note about a task, which the collector identifies. */
struct record_task_note {
        struct record_note note;
        struct record_task task;
};

enum user_stack_flag {
        USER_STACK_32_BIT = 1 << 0,
        USER_STACK_TRUNCATED = 1 << 1, /* it goes on past RECORD_STACK_MAX_BYTES */
        USER_STACK_UNBOUNDED = 1 << 2, /* nothing tells where it ends: as on a coroutine's */
        USER_STACK_SKIPPED = 1 << 3,   /* the ring buffer was nearly full, so there are only registers */
        USER_STACK_COROUTINE = 1 << 4, /* the second range starts a word below where a coroutine left its stack */
        USER_STACK_MAIN = 1 << 5,      /* it is the one that the process started with */
};

/* One step of the frame-pointer walk: the two words that the frame pointer points at. */
struct chain_link {
        __u64 next_fp;
        __u64 return_address;
};

/* Followed by each range's bytes, then `n_chain` links, then a runtime's payload; each is a multiple of 8. A page
 * that could not be read is zeroes. The second range is where a handler on an alternate signal stack came from,
 * or the coroutine that a runtime works for on the thread's own stack, or what lies beyond a runtime's own data. */
struct record_user_stack {
        __u64 registers[REGISTER_COUNT];
        struct {
                __u64 address;
                __u64 size_bytes;
        } ranges[2];
        __u8 flags;
        __u8 runtime; /* the runtime_tag of the payload, which no other runtime reads */
        __u16 n_chain;
        __u32 payload_bytes;
};

/* Followed by `user_bytes` that start with a record_user_stack, or none; then `n_kernel` addresses, innermost first;
 * then `title_bytes`: the process's first argument as it is now, with its NUL, or none. */
struct record_sample {
        struct record_header header;
        struct record_task task;
        __u64 value; /* the period that it stands for */
        __u32 stream;
        __u32 user_bytes;
        __u32 n_kernel;
        __u32 title_bytes;
};

/* Sent without the unused end of `cmdline`. */
struct record_exec {
        struct record_header header;
        struct record_task task;
        __u32 cmdline_bytes;
        __u16 truncated;
        __u16 path_bytes;
        /* The arguments, each ending in NUL; then the path that was given to exec, with its NUL. */
        char cmdline[RECORD_CMDLINE_MAX_BYTES + RECORD_PATH_MAX_BYTES];
};

/* The last thread of a process is leaving. */
struct record_exit {
        struct record_header header;
        __u32 pid;
        __u32 unused;
};

/* Sent without the unused end of `names`. */
struct record_cgroup {
        struct record_header header;
        __u64 id;
        __u32 names_bytes;
        __u32 truncated;
        char names[RECORD_CGROUP_DEPTH_MAX * RECORD_CGROUP_NAME_MAX_BYTES]; /* innermost first, each ending in NUL */
};

#define KERNEL_NAME_MAX_BYTES 640
