/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Finds out whether the current thread runs CPython, and where its state is. That takes no address from the daemon, so
 * it works from a script's first sample: CPython gives each thread's state to pthread_setspecific(), or from 3.15 on
 * to a thread-local variable, and the state names its thread. */
#pragma once

#include "bpf/runtimes/python-layout.h"
#include "bpf/stack-ranges.h"
#include "bpf/task.h"

#define PYTHON_PROGRAMS_MAX 256
#define PYTHON_TLS_MODULES_MAX 32
#define PYTHON_RECENT_TEXTS 64
#define PYTHON_OBJECT_MAX_BYTES 256

/* The versions of programs whose names do not tell, such as uwsgi, so that only their first process waits for a hint.
 * A wrong entry does no harm: the resolver believes only frames that were read as the right version. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, PYTHON_PROGRAMS_MAX);
        __type(key, __u64);
        __type(value, __u32);
} python_programs SEC(".maps");

/* It lies in the stage, where the verifier does not follow its values. */
struct python_walk {
        struct python_layout layout;
        __u32 version, outcome;
        __u32 start, used_bytes; /* of the payload, in the stage's tail */
        __u64 frame, call;       /* the next to be read */
        __u64 code, code_type;   /* the last that were */
        struct {
                __u64 key, position;
        } recent[PYTHON_RECENT_TEXTS];
        union {
                __u64 specifics[SPECIFICS_WORDS];
                struct {
                        __u8 frame_bytes[PYTHON_OBJECT_MAX_BYTES + 8], code_bytes[PYTHON_OBJECT_MAX_BYTES + 8];
                };
        };
};

_Static_assert(sizeof(struct python_walk) <= STAGE_SCRATCH_BYTES, "the walk must fit in the stage");

static __always_inline struct python_walk *python_walk_at(__u32 stage_index) {
        return stage_scratch(stage_at(stage_index));
}

/* From "python3.N", "python3.NN" or "python3.NNt", which the links of every installation lead to. Otherwise 0. */
static __always_inline __u32 python_minor_by_name(struct task_struct *task) {
        union {
                __u64 start;
                __u8 text[16];
        } name = {};

        bpf_probe_read_kernel_str(&name, sizeof(name), BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
        if (name.start != *(const __u64 *) "python3." || (name.text[10] && name.text[10] != 't') || name.text[11])
                return 0;
        return name.text[9] ? (name.text[8] - '0') * 10 + name.text[9] - '0' : name.text[8] - '0';
}

__noinline __u32 python_version(__u32 pid) {
        struct task_struct *task = (void *) bpf_get_current_task();
        const struct process_hint *hint = bpf_map_lookup_elem(&hints, &pid);
        __u32 version = hint && hint->python_version ? 0 : python_minor_by_name(task);

        if (version)
                return version;

        __u64 program = task_executable(task);
        const __u32 *known = bpf_map_lookup_elem(&python_programs, &program);
        if (!hint || !hint->python_version)
                return known ? *known : 0;
        if (!known || *known != hint->python_version)
                bpf_map_update_elem(&python_programs, &program, &hint->python_version, BPF_ANY);
        return hint->python_version;
}

/* Returns the word of this index in the walk's specifics, if it points at the state of the thread. */
__noinline __u64 python_try_specific(__u32 stage_index, __u64 index, __u64 self) {
        const struct python_walk *walk = python_walk_at(stage_index);

        OPAQUE(index);
        if (!walk || index >= SPECIFICS_WORDS)
                return 0;

        __u64 state = walk->specifics[index];
        bool is_pointer = state >= PAGE_BYTES && state % 8 == 0 && state - self + PAGE_BYTES > 2 * PAGE_BYTES;
        return is_pointer && self - user_word(state + walk->layout.thread_id) <= PTHREAD_BELOW_MAX_BYTES ? state : 0;
}

__noinline __u64 python_search_specifics(__u32 stage_index, __u64 specifics, __u64 self) {
        struct python_walk *walk = python_walk_at(stage_index);

        if (!walk || bpf_probe_read_user(walk->specifics, sizeof(walk->specifics), (void *) specifics) < 0)
                return 0;
        for (__u64 i = 0; i < SPECIFICS_WORDS; i++) {
                __u64 state = python_try_specific(stage_index, i, self);

                if (state)
                        return state;
        }
        return 0;
}

/* Searches the first thread-local variables of each module. Modules count from 1, and glibc gives each two words. */
__noinline __u64 python_search_modules(__u32 stage_index, __u64 self) {
        __u64 vector = user_word(self + TLS_VECTOR_POINTER), stride = user_word(vector + 8) ? 8 : 16;

        for (__u64 i = 1; i <= PYTHON_TLS_MODULES_MAX; i++) {
                __u64 variables = user_word(vector + i * stride);
                __u64 state = python_search_specifics(stage_index, variables, self);

                if (state || !variables)
                        return state;
        }
        return 0;
}

/* The address of the thread's PyThreadState, or 0. */
static __always_inline __u64 python_thread_state(__u32 stage_index, struct task_struct *task, __u32 version) {
        __u64 self = thread_register(task);

        if (PYTHON_MINOR(version) >= 15)
                return python_search_modules(stage_index, self);
        return python_search_specifics(stage_index, self + GLIBC_SPECIFICS, self)
                       ?: python_search_specifics(stage_index, user_word(self + MUSL_SPECIFICS_POINTER), self);
}
