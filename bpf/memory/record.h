/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What the programs that follow memory share with the daemon. */
#pragma once

#include "bpf/record.h"

#define RECORD_PAGES_MAX 1024

/* Fixed when the programs are loaded. */
struct memory_settings {
        __u32 stream;
        __u32 daemon_pid;
        __u32 page_shift;  /* of a page's bytes */
        __u32 block_shift; /* one page is followed in each block of this many */
};

/* The kernel's order. */
enum size_kind {
        SIZE_OF_FILE,
        SIZE_OF_ANON,
        SIZE_OF_SWAP,
        SIZE_OF_SHMEM,
        SIZE_KINDS,
};

struct record_size {
        struct record_task_note head;
        __u64 bytes[SIZE_KINDS];
        __u64 limit_bytes; /* the lowest of its cgroups; for a victim, that of the one that is full. 0 is none */
        __u32 exec_id;
        __u32 forked_from; /* its parent's PID, if it has not called exec */
        __u32 is_victim;   /* of the OOM killer; its record_pages came before */
        __u32 unused;
};

/* A followed page that holds anonymous memory, or may be about to. */
struct page_state {
        __u64 touch; /* the value of the sample that has its stack */
        __u32 exec_id;
        __u8 weight_shift; /* of the bytes that it stands for */
        __u8 n_mappings;   /* 0, 1, or 2 for more */
        __u16 unused;
};

/* Sent without the unused end of `pages`. */
struct record_pages {
        struct record_note note;
        __u32 victim; /* whose they are; 0 for those of all processes */
        __u32 n_pages;
        struct page_state pages[RECORD_PAGES_MAX];
};
