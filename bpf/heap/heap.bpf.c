// SPDX-License-Identifier: MIT OR GPL-2.0
/* The programs behind `heap`. There is no return probe, which would rewrite the target's stack: what a function returns
 * is read by plain probes on its `ret` instructions. */
#include "bpf/heap/record.h"
#include "bpf/sample.h"

#define CALLS_MAX 16384
/* An allocator's own calls go no deeper into the stack than this. */
#define NESTED_REACH_BYTES (64 * 1024)
#define OWNER_ANY ((__u32) -1)
#define EEXIST 17
#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct mm_struct___code {
        unsigned long start_code, end_code;
} __attribute__((preserve_access_index));

/* The outermost call of an allocator that a thread is in. */
struct call {
        __u64 sp; /* at its first instruction, and so at its last; 0 if there is none */
        __u64 pc, return_address;
        __u64 site, size_bytes, result_address;
};

struct heap_watch heap_watches[STREAMS_MAX];
__s64 heap_n_blocks;

struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, HEAP_MEMBERS_MAX);
        __type(key, __u32);
        __type(value, struct heap_member);
} heap_members SEC(".maps");

struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, CALLS_MAX);
        __type(key, __u32);
        __type(value, struct call);
} heap_calls SEC(".maps");

/* The sampled blocks, so that only their frees are sent. The preloaded library has a set of its own. */
struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, HEAP_PROBED_BLOCKS_MAX);
        __type(key, struct heap_block_key);
        __type(value, __u8);
} heap_blocks SEC(".maps");

static __always_inline struct heap_watch *watch_at(__u64 stream) {
        OPAQUE(stream);
        return &heap_watches[stream % STREAMS_MAX];
}

static __always_inline __u32 current_pid(void) {
        return task_pid((void *) bpf_get_current_task());
}

static __always_inline const bpf_user_pt_regs_t *user_registers(void) {
        return (void *) bpf_task_pt_regs(bpf_get_current_task_btf());
}

/* The stream that follows the process, or 0. */
__noinline __u32 member_stream(__u32 pid) {
        const struct heap_member *member = bpf_map_lookup_elem(&heap_members, &pid);

        return member && watch_at(member->stream)->serial == member->serial ? member->stream : 0;
}

__noinline int stream_sees_current(__u32 stream) {
        struct task_struct *task = (void *) bpf_get_current_task();
        __u32 owner = watch_at(stream)->owner;

        return owner == OWNER_ANY ||
               (BPF_CORE_READ(task, real_cred, euid.val) == owner && task_flags((__u64) task) & TASK_TRACEABLE);
}

/* A free that is lost looks like a leak, so these records have a little more of the ring than samples. */
static __always_inline bool change_send(struct record_heap *record, __u32 stream) {
        record->note = (struct record_note){ header_now(RECORD_HEAP), .stream = stream };
        if ((ring_used_bytes() < stream_room_bytes(stream) + settings.ring_bytes / 16 ||
             record->change == HEAP_EXEC_PRIVILEGED) &&
            ring_send(record, sizeof(*record), record->change >= HEAP_FORK && record->change != HEAP_EXIT))
                return true;
        sample_count_lost(stream);
        return false;
}

__noinline int change_report(__u32 stream, __u32 change, __u32 pid, __u64 address, __u64 size_bytes) {
        return change_send(&(struct record_heap){ .change = change, pid, address, size_bytes }, stream);
}

static __always_inline struct heap_block_key block_key(__u32 stream, __u64 address) {
        return (struct heap_block_key){ watch_at(stream)->serial, current_pid(), address };
}

static __always_inline void blocks_count(__u32 stream, __s64 change) {
        __sync_fetch_and_add(&watch_at(stream)->n_blocks, change);
        __sync_fetch_and_add(&heap_n_blocks, change);
}

static __always_inline bool block_add(__u32 stream, const struct heap_block_key *key) {
        if (heap_n_blocks >= HEAP_PROBED_BLOCKS_CROWDED && watch_at(stream)->n_blocks >= HEAP_PROBED_BLOCKS_ASSURED)
                return false;

        int r = (int) bpf_map_update_elem(&heap_blocks, key, &(__u8){ 1 }, BPF_NOEXIST);
        if (r == 0)
                blocks_count(stream, 1);
        return r == 0 || r == -EEXIST;
}

static __always_inline __u64 interval_after(__u64 doublings) {
        return HEAP_INTERVAL_BYTES << (doublings < HEAP_DOUBLINGS_MAX ? doublings : HEAP_DOUBLINGS_MAX);
}

/* Decides whether to sample an allocation, and if so reports it and returns its ID. The library has already sampled
 * those that it marks, at `marked_interval`; for the others that is 0. */
__noinline __u64 allocation_pick(__u32 stream, __u32 change, __u64 address, __u64 size_bytes, __u64 marked_interval) {
        __u64 sixteenths = ring_used_bytes() / (settings.ring_bytes / 16 ?: 1);
        __u64 interval = interval_after(sixteenths > 4 ? 3 * (sixteenths - 4) : 0);
        __u64 weight = size_bytes < marked_interval ? marked_interval : size_bytes;

        if ((bpf_get_prandom_u32() & (interval - 1)) >= weight || !stream_sees_current(stream))
                return 0;

        struct heap_block_key key = block_key(stream, address);
        struct record_heap record = {
                .change = change,
                .pid = key.pid,
                .address = address,
                .size_bytes = size_bytes,
                .id = (__u64) bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32() | 1,
                .interval_bytes = interval < marked_interval ? marked_interval : interval,
                .n_own_frames = marked_interval ? 2 : 1,
        };
        if (change == HEAP_ALLOCATE && !marked_interval && !block_add(stream, &key)) {
                sample_count_lost(stream);
                return 0;
        }
        return change_send(&record, stream) ? record.id : 0;
}

__noinline int block_free(__u32 stream, __u64 address) {
        struct heap_block_key key = block_key(stream, address);

        if (bpf_map_lookup_elem(&heap_blocks, &key) && bpf_map_delete_elem(&heap_blocks, &key) == 0) {
                blocks_count(stream, -1);
                change_report(stream, HEAP_FREE, key.pid, address, 0);
        }
        return 0;
}

/* A call that an exception or longjmp() has left no longer has its return address on the stack. */
static __always_inline bool call_encloses(const struct call *call, __u64 sp) {
        return call->sp > sp && call->sp - sp < NESTED_REACH_BYTES && user_word(call->sp) == call->return_address;
}

static __always_inline void call_begin(struct call *call, const bpf_user_pt_regs_t *regs, __u32 stream, __u64 site,
                                       const __u64 *arguments) {
        struct heap_watch *watch = watch_at(stream);
        bool is_tail_call = call->sp == REGS_SP(regs) && call->pc != REGS_PC(regs);

        if (call->sp && !is_tail_call)
                __sync_fetch_and_add(&watch->n_missed, 1);
        if (!is_tail_call)
                __sync_fetch_and_add(&watch->n_calls, 1);
        *call = (struct call){
                REGS_SP(regs), REGS_PC(regs), user_word(REGS_SP(regs)), site, arguments[1], arguments[0]
        };
        if (site == SITE_MALLOC)
                call->size_bytes = arguments[0];
        else if (site == SITE_CALLOC)
                call->size_bytes = arguments[0] * arguments[1];
        else if (site == SITE_POSIX_MEMALIGN || site == SITE_MREMAP)
                call->size_bytes = arguments[2];
        else if (site == SITE_SIZED_REALLOC)
                call->size_bytes = arguments[3];
        else if (site == SITE_MMAP && (!(__u32) arguments[2] || !(arguments[3] & MAP_ANONYMOUS)))
                call->size_bytes = 0;
}

static __always_inline __u64 call_end(struct call *call, __u64 result, __u32 stream) {
        bool maps = call->site == SITE_MMAP || call->site == SITE_MREMAP;

        call->sp = 0;
        if (call->site == SITE_POSIX_MEMALIGN)
                result = (__u32) result ? 0 : user_word(call->result_address);
        return result && result != -1ULL
                       ? allocation_pick(stream, maps ? HEAP_MAP : HEAP_ALLOCATE, result, call->size_bytes, 0)
                       : 0;
}

/* Returns the ID of an allocation to take a sample of, or 0. Memory is given up at the start of a call, as another
 * thread may have been handed it by the end. */
__noinline __u64 site_hit(__u32 stream, __u32 site, __u32 pid) {
        __u32 tid = (__u32) bpf_get_current_pid_tgid();
        const bpf_user_pt_regs_t *regs = user_registers();
        const __u64 arguments[] = REGS_ARGUMENTS(regs);

        if (site == SITE_FREE || site == SITE_REALLOC || site == SITE_SIZED_REALLOC)
                block_free(stream, arguments[0]);
        if (site == SITE_MUNMAP || site == SITE_MREMAP || (site == SITE_MMAP && arguments[3] & MAP_FIXED))
                change_report(stream, HEAP_UNMAP, pid, arguments[0], arguments[1]);
        if (site == SITE_FREE || site == SITE_MUNMAP)
                return 0;

        struct call *call = bpf_map_lookup_elem(&heap_calls, &tid);
        if (site == SITE_RETURN || site == SITE_RETURN_ARGUMENT)
                return call && call->sp == REGS_SP(regs)
                               ? call_end(call, site == SITE_RETURN ? REGS_RESULT(regs) : arguments[0], stream)
                               : 0;
        if (site == SITE_MARKER && (arguments[0] == HEAP_FREE || arguments[0] == HEAP_UNMAP)) {
                change_report(stream, arguments[0], pid, arguments[1], arguments[2]);
                return 0;
        }
        if (call && call_encloses(call, REGS_SP(regs)))
                return 0;
        if (site == SITE_MARKER)
                return allocation_pick(stream, arguments[0] == HEAP_MAP, arguments[1], arguments[2],
                                       interval_after(arguments[3]));
        if (!call) {
                bpf_map_update_elem(&heap_calls, &tid, &(struct call){}, BPF_ANY);
                call = bpf_map_lookup_elem(&heap_calls, &tid);
        }
        if (call)
                call_begin(call, regs, stream, site, arguments);
        return 0;
}

SEC("uprobe")
int on_site(void *context) {
        __u64 cookie = bpf_get_attach_cookie(context);
        __u32 pid = current_pid(), stream = cookie >> 8;
        __u64 id = member_stream(pid) == stream && stream ? site_hit(stream, cookie & 0xff, pid) : 0;

        if (id)
                sample_take(context, stream, id, 0, true);
        return 0;
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context) {
        __u32 parent = task_pid((void *) context->args[0]), pid = task_pid((void *) context->args[1]);
        __u32 stream = member_stream(parent);
        struct heap_watch *watch = watch_at(stream);

        if (!stream || pid == parent)
                return 0;
        if (watch->n_members >= HEAP_MEMBERS_PER_STREAM ||
            bpf_map_update_elem(&heap_members, &pid, &(struct heap_member){ stream, watch->serial }, BPF_ANY) < 0) {
                sample_count_lost(stream);
                return 0;
        }
        __sync_fetch_and_add(&watch->n_members, 1);
        change_report(stream, HEAP_FORK, pid, 0, 0);
        return 0;
}

static __always_inline void member_remove(__u32 stream, __u32 pid, enum heap_change change) {
        if (bpf_map_delete_elem(&heap_members, &pid) == 0) {
                __sync_fetch_and_add(&watch_at(stream)->n_members, -1);
                change_report(stream, change, pid, 0, 0);
        }
}

/* A program with no dynamic loader starts in its own code. */
SEC("raw_tp/sched_process_exec")
int on_exec(void *context) {
        struct task_struct *task = (void *) bpf_get_current_task();
        struct mm_struct___code *mm = (void *) BPF_CORE_READ(task, mm);
        __u32 pid = task_pid(task), stream = member_stream(pid);

        if (!stream)
                return 0;

        __u64 pc = REGS_PC(user_registers());
        bool is_static = pc >= BPF_CORE_READ(mm, start_code) && pc < BPF_CORE_READ(mm, end_code);
        if (stream_sees_current(stream))
                change_report(stream, is_static ? HEAP_EXEC_STATIC : HEAP_EXEC, pid, 0, 0);
        else
                member_remove(stream, pid, HEAP_EXEC_PRIVILEGED);
        return 0;
}

SEC("raw_tp/sched_process_exit")
int on_exit(void *context) {
        struct task_struct *task = (void *) bpf_get_current_task();
        __u32 pid = task_pid(task), stream = member_stream(pid);

        if (stream && BPF_CORE_READ(task, signal, live.counter) == 0)
                member_remove(stream, pid, HEAP_EXIT);
        return 0;
}
