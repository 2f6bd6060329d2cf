/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Sending records. One is put together in a staging buffer, a "stage", as the ring buffer only reserves constant sizes,
 * and is then copied there. Every BPF object of the daemon shares these maps. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/settings.h"

#define PAGE_BYTES 4096
#define RING_WAKE_BYTES (4 << 20)
#define STAGE_TRIES 16
#define STAGE_SCRATCH_BYTES 2048
#define NO_STAGE ((__u32) -1)

/* The most that can follow a record_user_stack. */
#define STAGE_TAIL_BYTES                                                                                        \
        (RECORD_STACK_MAX_BYTES + RECORD_CHAIN_MAX * sizeof(struct chain_link) + RECORD_INTERPRETER_MAX_BYTES + \
         RECORD_KERNEL_FRAMES_MAX * sizeof(__u64))

struct stage {
        __u64 claims;
        __u64 scratch[STAGE_SCRATCH_BYTES / 8]; /* for what a program's 512 bytes of stack cannot hold */
        union {
                struct record_exec exec;
                struct record_cgroup cgroup;
                struct {
                        struct record_sample sample;
                        struct record_user_stack user;
                        char tail[STAGE_TAIL_BYTES + PAGE_BYTES]; /* the spare page is for the verifier's sums */
                };
        };
};

const volatile struct settings settings = {};

/* The daemon sets the sizes of these three. */
struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(struct stage));
} stages SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __type(key, __u32);
        __type(value, __u64);
} counters SEC(".maps");

static __always_inline void count_many(__u32 index, __u64 n) {
        __u64 *counter = bpf_map_lookup_elem(&counters, &index);

        if (counter)
                __sync_fetch_and_add(counter, n);
}

static __always_inline void count(__u32 index) {
        count_many(index, 1);
}

/* Functions that are not static are verified once, however many paths lead to them. They can only take numbers, so they
 * pass a stage by its index. */
static __always_inline struct stage *stage_at(__u32 index) {
        return bpf_map_lookup_elem(&stages, &index);
}

static __always_inline void *stage_scratch(struct stage *stage) {
        if (!stage)
                return NULL;
        OPAQUE(stage); /* or the offset may be added before the check */
        return stage->scratch;
}

/* Stages are not tied to CPUs: a sample can interrupt a tracepoint, and a large host would need too many. The lock
 * makes do with an add that returns nothing, which is all that arm64 has before Linux 5.18. */
__noinline __u32 stage_claim(void) {
        __u32 cpu = bpf_get_smp_processor_id();

        for (__u32 i = 0; i < STAGE_TRIES && i < settings.n_stages; i++) {
                __u32 index = (cpu + i) % settings.n_stages;
                struct stage *stage = stage_at(index);

                if (!stage)
                        break;
                __sync_fetch_and_add(&stage->claims, 1);
                if (*(volatile __u64 *) &stage->claims == 1)
                        return index;
                __sync_fetch_and_add(&stage->claims, -1);
        }
        return NO_STAGE;
}

static __always_inline void stage_release(struct stage *stage) {
        __sync_fetch_and_add(&stage->claims, -1);
}

static __always_inline struct record_header header_now(enum record_type type) {
        return (struct record_header){ type, bpf_get_smp_processor_id(), bpf_ktime_get_boot_ns() };
}

static __always_inline __u64 ring_used_bytes(void) {
        return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}

/* The daemon comes by once a second. It is woken sooner only for a reason, or when records pile up. In an NMI this also
 * fails while another CPU holds the lock of the ring. */
static __always_inline bool ring_send(void *record, __u64 size_bytes, bool wake) {
        __u64 used_bytes = ring_used_bytes() + size_bytes;

        wake |= used_bytes >= settings.ring_bytes / 4 || used_bytes >= RING_WAKE_BYTES;
        return bpf_ringbuf_output(&ring, record, size_bytes, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0;
}
