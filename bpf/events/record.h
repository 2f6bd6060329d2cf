/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What the daemon shares with the programs that take the samples of recordings. Each event of a recording has a stream,
 * whose number is also that of its watch and of its pace. */
#pragma once

#include "bpf/record.h"

#define TRACEPOINTS_MAX 64
#define TRACEPOINT_LISTENERS_MAX 16
#define MEMBERS_MAX 65536

/* A perf event's cookie is its stream, with this bit if it only tells that a page fault begins. */
#define COOKIE_FAULT_BEGINS (1 << 16)

enum watch_flag {
        WATCH_ACTIVE = 1 << 0,
        WATCH_EVERY_HIT = 1 << 1, /* the program sees each occurrence, and picks the samples itself */
        WATCH_BYTES = 1 << 2,     /* a hit is the end of a page fault, and weighs what that has mapped */
        WATCH_OWNER = 1 << 3,     /* only what `uid` may see */
        WATCH_MEMBERS = 1 << 4,   /* only the threads in the map `members` */
        WATCH_USER_SIDE = 1 << 5, /* a system call's tracepoint, which has no kernel stack to tell of */
        WATCH_CLOCK = 1 << 6,
        WATCH_ONE_MODE = 1 << 7, /* only user code, or only the kernel */
};

/* What a stream samples. */
struct watch {
        __u32 flags;
        __u32 uid;
        __u32 serial;    /* unlike the stream's number, it is not used again */
        __u32 held_pid;  /* it does not count before its exec */
        __u64 period;    /* hits between samples; 0 to keep to `sample_ns` instead */
        __u64 sample_ns; /* the rate limit on one CPU, as the time between samples */
};

/* A stream's rate limiter and counts on one CPU. */
struct pace {
        __u64 next_ns;                        /* when the rate limit allows the next sample */
        __u64 value, progress, goal, goal_ns; /* of the sample to come */
        __u64 excess_bytes;                   /* of stacks, over COUNTER_COPY_BYTES a sample */
        __u64 n_hidden, n_over_limit, n_throttled, n_skipped;
};

struct member {
        __u32 serial, tid;
};
