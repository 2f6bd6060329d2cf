/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What the daemon, the preloaded library and the probes of `heap` share. */
#pragma once

#include "bpf/record.h"

/* An allocation of S bytes is sampled with a probability of S over this, and then stands for this many bytes. A larger
 * one always is, and stands for itself. */
#define HEAP_INTERVAL_BYTES (256 * 1024ULL)
#define HEAP_DOUBLINGS_MAX 12

#define HEAP_MEMBERS_MAX 32768
#define HEAP_MEMBERS_PER_STREAM 2048
/* Sampled blocks of probed allocators. Past the first in all, a profile gets more only while it has under the second.
 */
#define HEAP_PROBED_BLOCKS_CROWDED 65536
#define HEAP_PROBED_BLOCKS_ASSURED 1024
#define HEAP_PROBED_BLOCKS_MAX (HEAP_PROBED_BLOCKS_CROWDED + 32 * HEAP_PROBED_BLOCKS_ASSURED)

/* What a probed instruction is. Most are the first of a function, which has the arguments of the one named here. */
enum heap_site {
        SITE_RETURN,
        SITE_RETURN_ARGUMENT, /* a tail call of a function that returns its first argument */
        SITE_MALLOC,
        SITE_CALLOC,
        SITE_REALLOC,
        SITE_SIZED_REALLOC, /* the pointer, its old size, its alignment, the size */
        SITE_MEMALIGN,
        SITE_POSIX_MEMALIGN,
        SITE_FREE,
        SITE_MMAP,
        SITE_MREMAP,
        SITE_MUNMAP,
        SITE_MARKER, /* in the preloaded library: a heap_change, an address, a size, the doublings of the interval */
        SITE_MAX,
};

#define HEAP_COOKIE(stream, site) ((__u64) (stream) << 8 | (site))

enum heap_change {
        HEAP_ALLOCATE,
        HEAP_MAP,
        HEAP_FREE,
        HEAP_UNMAP,
        HEAP_FORK,
        HEAP_EXEC,
        HEAP_EXEC_STATIC, /* of a program that no library can be preloaded into */
        HEAP_EXEC_PRIVILEGED,
        HEAP_EXIT,
};

/* The first two changes are followed by a sample, whose value is `id`. */
struct record_heap {
        struct record_note note;
        __u32 change, pid;
        __u64 address, size_bytes;
        __u64 id;
        __u32 interval_bytes; /* as HEAP_INTERVAL_BYTES; it grows with the rate, and as the ring buffer fills */
        __u32 n_own_frames;   /* the innermost ones, which are the allocator's or ours */
};

/* By stream. */
struct heap_watch {
        __u32 serial; /* 0 if it is not in use; unlike the stream's number, it is not used again */
        __u32 owner;  /* as Access.owner */
        __s64 n_members, n_blocks;
        __u64 n_calls;  /* of probed allocators */
        __u64 n_missed; /* those whose return was not seen */
};

/* By PID. */
struct heap_member {
        __u32 stream, serial;
};

struct heap_block_key {
        __u32 serial, pid;
        __u64 address;
};
