/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Copies the current thread's frames in Ruby, PHP or Perl: one loop, in which each has its own step. */
#pragma once

#include "bpf/runtimes/perl.h"
#include "bpf/runtimes/php.h"
#include "bpf/runtimes/ruby.h"
#include "bpf/task.h"

#define INTERPRETER_PROGRAMS_MAX 256
#define INTERPRETER_PROGRAM_MAX_BYTES (64 << 20)
/* Enough for an allocator's thread-local variables to come first. */
#define INTERPRETER_LOCALS_WORDS 512
/* Two short loops, one within the other, are verified sooner than a long one. */
#define INTERPRETER_STEPS_PER_RUN 64
#define INTERPRETER_FRAME_MAX_BYTES (sizeof(struct interpreter_frame) + 4 * INTERPRETER_ITEM_MAX_BYTES)

/* The hints of programs, so that only their first process waits for one. Addresses count from the program's code. A
 * wrong entry does no harm: the resolver believes only frames that were read by the right hint. */
struct {
        __uint(type, BPF_MAP_TYPE_LRU_HASH);
        __uint(max_entries, INTERPRETER_PROGRAMS_MAX);
        __type(key, __u64);
        __type(value, struct interpreter_hint);
} interpreter_programs SEC(".maps");

/* For a program that is yet to get a hint: "perl" or "ruby", with or without a version. PHP's needs an address. */
__noinline int interpreter_guess_hint(__u32 stage_index) {
        struct task_struct *task = (void *) bpf_get_current_task();
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        union {
                __u32 start;
                __u8 text[8];
        } name;

        bpf_probe_read_kernel(&name, sizeof(name), BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
        if (!walk || name.text[4] > '9')
                return false;
        if (name.start == *(const __u32 *) "perl")
                walk->header.hint = (struct interpreter_hint){ .runtime = RUNTIME_PERL };
        else if (name.start == *(const __u32 *) "ruby")
                walk->header.hint = (struct interpreter_hint){
                        .runtime = RUNTIME_RUBY,
                        .version = ruby_walk_version(
                                name.text[4] ? INTERPRETER_VERSION(name.text[4] - '0', name.text[6] - '0') : -1U),
                };
        else
                return false;
        return true;
}

/* Returns whether there is one, which is then in the walk's header. */
__noinline int interpreter_find_hint(__u32 stage_index, __u32 pid) {
        struct task_struct *task = (void *) bpf_get_current_task();
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        const struct process_hint *given = bpf_map_lookup_elem(&hints, &pid);
        __u64 program = task_executable(task);
        const struct interpreter_hint *found = bpf_map_lookup_elem(&interpreter_programs, &program);
        struct interpreter_hint known = found ? *found : (struct interpreter_hint){};

        if (!walk)
                return false;

        struct interpreter_hint *hint = &walk->header.hint;
        *hint = given ? given->interpreter : (struct interpreter_hint){};
        if (!hint->runtime && !known.runtime)
                return interpreter_guess_hint(stage_index);

        __u64 start = BPF_CORE_READ(task, mm, start_code);
        if (!hint->runtime) {
                *hint = known;
                hint->globals += known.globals ? start : 0;
                return true;
        }

        __u64 offset = hint->globals ? hint->globals - start : 0;
        if (offset < INTERPRETER_PROGRAM_MAX_BYTES &&
            (known.runtime != hint->runtime || known.version != hint->version || known.globals != offset))
                bpf_map_update_elem(&interpreter_programs, &program,
                                    &(struct interpreter_hint){ hint->runtime, hint->version, offset }, BPF_ANY);
        return true;
}

/* Returns whether the word at this address points at the state of the thread, and keeps it. */
__noinline int interpreter_try_thread(__u32 stage_index, __u64 address) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        __u64 state = user_word(address);

        if (!walk || state < PAGE_BYTES || state % 8)
                return false;
        walk->header.thread = state;
        return walk->header.hint.runtime == RUNTIME_RUBY ? ruby_is_thread(walk, state) : perl_is_thread(state);
}

__noinline int interpreter_search_run(__u32 stage_index, __u64 address, __s64 stride) {
        for (int i = 0; i < INTERPRETER_STEPS_PER_RUN; i++)
                if (interpreter_try_thread(stage_index, address + i * stride))
                        return true;
        return false;
}

/* The state is in a thread-local variable that has no symbol, so it is known by its links. Perl also gives it to
 * pthread_setspecific(), where it is found if the library was loaded later. */
__noinline int interpreter_find_thread(__u32 stage_index, __u32 try_specifics) {
        __u64 self = thread_register((void *) bpf_get_current_task());

        if (try_specifics && interpreter_search_run(stage_index, self + GLIBC_SPECIFICS, 8))
                return true;
        for (int i = 0; i < INTERPRETER_LOCALS_WORDS; i += INTERPRETER_STEPS_PER_RUN)
                if (interpreter_search_run(stage_index, self + (i + 1) * THREAD_LOCALS_STRIDE, THREAD_LOCALS_STRIDE))
                        return true;
        return false;
}

/* Returns false if the thread is not the interpreter's. */
__noinline int interpreter_find_frames(__u32 stage_index) {
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return false;

        struct interpreter_walk *walk = (struct interpreter_walk *) stage->scratch;
        const struct ruby_layout *ruby;
        const struct php_layout *php;
        switch (walk->header.hint.runtime) {
        case RUNTIME_RUBY:
                if (!(ruby = ruby_layout_find(walk->header.hint.version)))
                        return false;
                walk->ruby.layout = *ruby;
                if (!interpreter_find_thread(stage_index, false))
                        return false;
                ruby_begin(walk);
                return true;
        case RUNTIME_PHP:
                if (!(php = php_layout_find(walk->header.hint.version)))
                        return false;
                walk->php.layout = *php;
                php_begin(walk, stage->user.registers);
                return true;
        case RUNTIME_PERL:
                if (!interpreter_find_thread(stage_index, true))
                        return false;
                perl_begin(walk);
                return true;
        default:
                return false;
        }
}

/* Adds a frame. Returns whether to go on. */
__noinline int interpreter_step(__u32 stage_index) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);

        if (!walk || walk->used_bytes > RECORD_INTERPRETER_MAX_BYTES - INTERPRETER_FRAME_MAX_BYTES)
                return false;

        __u32 offset = walk->used_bytes, runtime = walk->header.hint.runtime;
        walk->last_flags = walk->out.flags;
        walk->out = (struct interpreter_frame){};
        walk->used_bytes += sizeof(walk->out);
        walk->header.outcome = runtime == RUNTIME_RUBY  ? ruby_step(stage_index, walk)
                               : runtime == RUNTIME_PHP ? php_step(stage_index)
                                                        : perl_step(stage_index);

        struct interpreter_frame *frame = interpreter_output(walk, offset);
        if (!frame || walk->header.outcome != INTERPRETER_UNFINISHED) {
                walk->used_bytes = offset;
                return false;
        }
        walk->out.n_words = (walk->used_bytes - offset) / 8;
        *frame = walk->out;
        return true;
}

__noinline int interpreter_run(__u32 stage_index) {
        for (int i = 0; i < INTERPRETER_STEPS_PER_RUN; i++)
                if (!interpreter_step(stage_index))
                        return false;
        return true;
}

/* Prepares the walk, and tags the stage if there is to be one. */
__noinline int interpreter_begin(__u32 stage_index) {
        struct stage *stage = stage_at(stage_index);

        if (stage && !(stage->user.flags & USER_STACK_32_BIT) &&
            interpreter_find_hint(stage_index, stage->sample.task.pid) && interpreter_find_frames(stage_index))
                stage->user.runtime = ((struct interpreter_walk *) stage->scratch)->header.hint.runtime;
        return 0;
}

/* Adds the payload to a stage that has the rest of the user stack. */
__noinline int interpreter_copy(__u32 stage_index) {
        struct stage *stage = stage_at(stage_index);

        if (!stage || stage->user.runtime == RUNTIME_NONE)
                return false;

        struct interpreter_walk *walk = (struct interpreter_walk *) stage->scratch;
        walk->start = stack_size_bytes(&stage->user) - sizeof(stage->user);
        walk->used_bytes = sizeof(walk->header);
        walk->out.flags = 0;
        __builtin_memset(walk->recent, 0, sizeof(walk->recent));
        for (int i = 0; i < INTERPRETER_FRAMES_MAX / INTERPRETER_STEPS_PER_RUN && interpreter_run(stage_index); i++)
                continue;

        struct record_interpreter *header = interpreter_output(walk, 0);
        if (!header)
                return false;
        *header = walk->header;
        stage->user.payload_bytes = walk->used_bytes;
        return true;
}
