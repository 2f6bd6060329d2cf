/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What the programs that trace waits share with the daemon.
 *
 * A stack is dear and a wait is frequent, so the two travel apart. A stack is an ordinary sample whose `value` is a
 * site: a hash that stands for one thread at one place in its code. The records here name sites, and mean the stack
 * that was last sent for each. */
#pragma once

#include "bpf/record.h"

#define WAIT_THREADS_MAX 32768
#define WAIT_SCOPES_MAX 64
#define WAIT_SCOPE_IDS 8
#define WAIT_VERDICTS 32768
#define WAIT_FUTEX_WORDS 5
#define WAIT_OBJECT_MAX_BYTES 128

/* A site that is in use has its stack sent again at least this often. */
#define WAIT_SITE_AGE_MAX_NS (2 * 1000000000ULL)

enum wait_want {
        WANT_LOCKS = 1 << 0,
        WANT_SLEEPS = 1 << 1,
        WANT_ANY_WAKER = 1 << 2, /* else only wakers of the sleeper's own user */
        WANT_MASK = 7,
};

/* The threads that one trace wants, as far as that is simple to say. Each list ends at a 0, and is open if empty. */
struct wait_scope {
        __u32 wants;
        __u32 owner; /* unless WANT_ANY_WAKER */
        __u32 pids[WAIT_SCOPE_IDS], tids[WAIT_SCOPE_IDS], trees[WAIT_SCOPE_IDS];
        __u32 uids[WAIT_SCOPE_IDS]; /* each plus 1 */
};

/* The map `verdicts` holds a thread's identity, with enum wait_want in its low bits. */
#define WAIT_VERDICT_SLOT(identity) ((__u32) ((identity) >> 32) % WAIT_VERDICTS)

enum wait_type {
        WAIT_SLEEP,
        WAIT_UNINTERRUPTIBLE,
        WAIT_PREEMPTED,
        WAIT_THROTTLED,
        /* These are on locks. */
        WAIT_FUTEX,
        WAIT_FILE_LOCK,
        WAIT_SEMAPHORE, /* of System V */
        WAIT_KERNEL_LOCK,
};

/* The system call that a sleep is in. */
enum wait_call {
        CALL_OTHER,
        CALL_TIMER,
        CALL_EVENTS, /* for whichever of several things comes first, or for a child or a signal */
        CALL_SEMAPHORE,
        /* These have a descriptor. */
        CALL_INPUT,
        CALL_OUTPUT,
        CALL_POLL_ONE, /* until it is known to be one of those two */
        CALL_FLOCK,
        CALL_RECORD_LOCK,
};

enum wait_ending {
        ENDED_BY_THREAD, /* or by nothing that was seen */
        ENDED_BY_INTERRUPT,
        ENDED_BY_SIGNAL,
        ENDED_NOT_YET,
};

enum wait_flag {
        WAIT_OLD_STACK = 1 << 0, /* to save time, an earlier stack from the same site stands for its own */
        WAIT_NO_STACK = 1 << 1,  /* its site only tells the thread */
        WAIT_HAS_TIMEOUT = 1 << 2,
        WAIT_MMAP_LOCK = 1 << 3,
};

/* The flags of the tracepoint contention_begin. */
enum kernel_lock_flag {
        KERNEL_LOCK_SPIN = 1 << 0,
        KERNEL_LOCK_READ = 1 << 1,
        KERNEL_LOCK_WRITE = 1 << 2,
        KERNEL_LOCK_RT = 1 << 3,
        KERNEL_LOCK_PERCPU = 1 << 4,
        KERNEL_LOCK_MUTEX = 1 << 5,
};

struct wait_lock {
        __u64 program; /* differs for each exec of each process; 0 for a lock of the kernel's, or on a file */
        __u64 address;
};

/* A thread as its own process knows it, which is how a lock records its owner. */
struct wait_inner_id {
        __u32 pid_namespace, tid;
};

struct wait {
        __u64 start_ns; /* 0 if there is none */
        __u64 woken_ns; /* 0 until then */
        __u64 end_ns;   /* when it ran again; 0 until then */
        __u64 site, waker_site;
        __u64 object, peer_site; /* the key of its file, and who held that or was at its other end; or 0 */
        __u64 identity;
        struct wait_lock lock;
        struct wait_inner_id inner;
        __u32 pid;
        __u16 cpu;
        __u8 type, ending;
        __u16 flags, call;
        __u32 operation;               /* the futex call's; or enum kernel_lock_flag */
        __u32 expected;                /* the futex's value, on which the call sleeps */
        __u32 words[WAIT_FUTEX_WORDS]; /* from the futex on */
        __u64 words_ns;                /* when they were read */
};

/* The value of the map `threads`, by the kernel's own thread ID. */
struct wait_thread {
        struct wait sleep;
        struct wait kernel_lock; /* stays here after its end, until it is safe to send */
        struct {
                __u64 time_ns, site;
                __u32 ending, unused;
        } early_waking;     /* the last that came while it was still on its way to sleep */
        __u64 runtime_ns;   /* its CPU time when `sleep` began */
        __u64 throttled_ns; /* how long its run queue had been throttled by then, if it was preempted */
        __u32 wants;
        __u32 phase; /* of the sampling of short waits */
};

/* A wait that has ended. */
struct record_wait {
        struct record_note note;
        struct wait wait;
        __u64 weighed_ns; /* the time that it stands for; more than its own if others were left out */
};

/* A thread has woken a waiter for a lock. */
struct record_release {
        struct record_note note;
        struct wait wait;
        struct wait_lock alias; /* the same futex as the waker has it mapped, or 0 */
};

enum object_flag {
        OBJECT_PATHLESS = 1 << 0,  /* it is in no directory */
        OBJECT_TRUNCATED = 1 << 1, /* the outer part of its path is missing */
        OBJECT_SERVES = 1 << 2,    /* a socket that listens, was accepted, or is connected to nothing */
};

/* A file or socket that waits will name by `key`. Like a site, it is sent again while it is in use. */
struct record_object {
        struct record_note note;
        __u64 key, inode;
        __u16 mode, flags;
        __u16 family, protocol;
        __u16 local_port, remote_port; /* the second in the network's byte order */
        __u32 names_bytes;
        __u8 remote_address[16];
        char names[WAIT_OBJECT_MAX_BYTES + 256]; /* a path's, innermost first, each ending in NUL; or a sun_path */
};

/* Fixed when the programs are loaded. */
struct wait_settings {
        __u64 stack_cost_ns; /* each CPU can afford one stack in this time */
        __u32 stream;
        __u32 unused;
};
