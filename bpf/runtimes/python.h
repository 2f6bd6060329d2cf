/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Copies the current thread's Python frames. Each sample carries its own names and line tables, read while the frames
 * keep them alive: nothing is remembered by address, as a freed code object's is soon another's. */
#pragma once

#include "bpf/runtimes/python-thread.h"

#define PYTHON_NAME_MAX_BYTES 1024
#define PYTHON_LINES_MAX_BYTES (16 * 1024)
/* Once a sample is this large, further frames go without their lines. */
#define PYTHON_LINES_UNTIL_BYTES (64 * 1024)
#define PYTHON_FRAME_MAX_BYTES                                                                      \
        (sizeof(struct python_frame) + 4 * sizeof(struct python_text) + 3 * PYTHON_NAME_MAX_BYTES + \
         PYTHON_LINES_MAX_BYTES)
/* Two short loops, one within the other, are verified sooner than a long one. */
#define PYTHON_FRAMES_PER_RUN 32

#define FIELD(type, bytes, offset) (*(const type *) ((bytes) + (offset)))

/* The end of what has been written, with room for this much more; or NULL. */
static __always_inline void *python_output(struct stage *stage, const struct python_walk *walk, __u64 size_bytes) {
        __u64 offset = walk->start + walk->used_bytes;

        OPAQUE(offset);
        return offset <= STAGE_TAIL_BYTES - size_bytes ? stage->tail + offset : NULL;
}

/* Copies a `str`, or up to `limit_bytes` of a `bytes`, unless this sample has it already. Returns its position. */
__noinline __u32 python_copy_text(__u32 stage_index, __u64 address, __u64 limit_bytes, __u32 is_str) {
        struct stage *stage = stage_at(stage_index);
        struct python_object object;

        if (!stage)
                return 0;

        struct python_walk *walk = (struct python_walk *) stage->scratch;
        __u64 key = address ^ limit_bytes << 48, slot = (key * 0x9e3779b97f4a7c15ULL >> 32) % PYTHON_RECENT_TEXTS;
        if (walk->recent[slot].key == key)
                return walk->recent[slot].position;

        struct python_text *text = python_output(stage, walk, sizeof(*text) + PYTHON_LINES_MAX_BYTES);
        if (!text ||
            bpf_probe_read_user(&object, __builtin_offsetof(struct python_object, state) + sizeof(object.state),
                                (void *) (address + walk->layout.object_extra)) < 0)
                return 0;

        __u32 state = object.state >> walk->layout.state_shift;
        if (is_str && !(state & PYTHON_STATE_COMPACT))
                return 0;

        text->width = is_str ? state & PYTHON_STATE_WIDTH : 1;
        address += !is_str                      ? walk->layout.object_extra + PYTHON_BYTES_DATA
                   : state & PYTHON_STATE_ASCII ? walk->layout.ascii_data
                                                : walk->layout.unicode_data;
        __u64 size = object.length * text->width < limit_bytes ? object.length * text->width : limit_bytes;
        OPAQUE(size);
        if (size > PYTHON_LINES_MAX_BYTES || bpf_probe_read_user(text + 1, size, (void *) address) < 0)
                return 0;

        text->size_bytes = size;
        walk->recent[slot].key = key;
        walk->recent[slot].position = walk->used_bytes / 8;
        walk->used_bytes += sizeof(*text) + ((size + 7) & ~7ULL);
        return walk->recent[slot].position;
}

/* The name is a constant in the interpreter's file, and a fork passes on no such page. Then the size has to do. */
static __always_inline bool python_type_is_code(const struct python_layout *layout, __u64 type) {
        char name[sizeof("code")];

        type += layout->object_extra;
        if (bpf_probe_read_user(name, sizeof(name), (void *) user_word(type + PYTHON_TYPE_NAME)) < 0)
                return user_word(type + PYTHON_TYPE_SIZE) == layout->code_size;
        return name[0] == 'c' && name[1] == 'o' && name[2] == 'd' && name[3] == 'e' && !name[4];
}

/* Fails unless it is a code object, so that a frame caught half-made cannot pass other memory off as a name. */
__noinline int python_read_code(__u32 stage_index, __u64 address) {
        struct python_walk *walk = python_walk_at(stage_index);

        if (!walk || bpf_probe_read_user(walk->code_bytes, walk->layout.code_lines + 8, (void *) address) < 0)
                return false;

        __u64 type = FIELD(__u64, walk->code_bytes,
                           walk->layout.object_extra + __builtin_offsetof(struct python_object, type));
        if (type != walk->code_type && !python_type_is_code(&walk->layout, type))
                return false;
        walk->code_type = type;
        walk->code = address;
        return true;
}

static __always_inline __s32 python_instruction(const struct python_walk *walk) {
        const struct python_layout *layout = &walk->layout;

        if (!layout->code_instructions)
                return FIELD(__s32, walk->frame_bytes, layout->frame_instruction) * (walk->version == 10 ? 2 : 1);

        __u64 copy = layout->frame_copy ? FIELD(__u32, walk->frame_bytes, layout->frame_copy) : 0;
        __u64 start = copy ? user_word(user_word(walk->code + layout->code_copies) + PYTHON_COPIES_ITEMS + 8 * copy)
                           : walk->code + layout->code_instructions;
        return FIELD(__u64, walk->frame_bytes, layout->frame_instruction) - start;
}

/* The address of the `str`, or 0. */
static __always_inline __u64 python_qualifier(const struct python_walk *walk) {
        if (walk->layout.code_qualified)
                return FIELD(__u64, walk->code_bytes, walk->layout.code_qualified);
        return FIELD(__u32, walk->code_bytes, PYTHON_CODE_N_ARGUMENTS)
                       ? user_word(FIELD(__u64, walk->code_bytes, walk->layout.code_variables) + PYTHON_TUPLE_ITEMS)
                       : 0;
}

/* How much of a line table can matter up to this instruction. It is rounded, so that a recursion shares one copy. */
static __always_inline __u64 python_lines_wanted_bytes(__s32 instruction) {
        __u64 size = ((__u64) (__u32) instruction * 4 | (PYTHON_LINES_STEP_BYTES - 1)) + 1;

        return size < PYTHON_LINES_MAX_BYTES ? size : PYTHON_LINES_MAX_BYTES;
}

/* Adds the frame that has just been read. */
__noinline int python_add_frame(__u32 stage_index, __u32 flags, __u64 c_stack) {
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return false;

        struct python_walk *walk = (struct python_walk *) stage->scratch;
        struct python_frame *frame = python_output(stage, walk, sizeof(*frame));
        const struct python_layout *layout = &walk->layout;
        __u32 before_bytes = walk->used_bytes;
        if (!frame)
                return false;

        walk->used_bytes += sizeof(*frame);
        *frame = (struct python_frame){ .c_stack = c_stack, .flags = flags };
        if (!(flags & PYTHON_FRAME_HIDDEN)) {
                frame->instruction = python_instruction(walk);
                frame->first_line = FIELD(__u32, walk->code_bytes, layout->code_first_line);
                frame->name = python_copy_text(stage_index, FIELD(__u64, walk->code_bytes, layout->code_name),
                                               PYTHON_NAME_MAX_BYTES, true);
                frame->file = python_copy_text(stage_index, FIELD(__u64, walk->code_bytes, layout->code_file),
                                               PYTHON_NAME_MAX_BYTES, true);
                if (!layout->code_qualified && walk->code_bytes[PYTHON_CODE_FLAGS] & PYTHON_CODE_NESTED)
                        frame->flags |= PYTHON_FRAME_NESTED;

                __u64 qualifier = python_qualifier(walk);
                if (qualifier)
                        frame->qualifier = python_copy_text(stage_index, qualifier, PYTHON_NAME_MAX_BYTES, true);
                if (frame->instruction >= 0 && before_bytes < PYTHON_LINES_UNTIL_BYTES)
                        frame->lines = python_copy_text(stage_index, FIELD(__u64, walk->code_bytes, layout->code_lines),
                                                        python_lines_wanted_bytes(frame->instruction), false);
        }
        frame->n_words = (walk->used_bytes - before_bytes) / 8;
        return true;
}

static __always_inline int python_stop(struct python_walk *walk, enum python_outcome outcome) {
        walk->outcome = outcome;
        return false;
}

/* Returns whether to go on. */
__noinline int python_step(__u32 stage_index) {
        struct python_walk *walk = python_walk_at(stage_index);

        if (!walk)
                return false;
        if (!walk->frame)
                return python_stop(walk, PYTHON_COMPLETE);
        if (walk->used_bytes > RECORD_INTERPRETER_MAX_BYTES - PYTHON_FRAME_MAX_BYTES)
                return python_stop(walk, PYTHON_TRUNCATED);

        const struct python_layout *layout = &walk->layout;
        __u64 address = walk->frame, c_stack = 0;
        __u32 flags = 0;
        if (bpf_probe_read_user(walk->frame_bytes, layout->frame_bytes, (void *) address) < 0)
                return python_stop(walk, PYTHON_UNREADABLE);
        walk->frame = FIELD(__u64, walk->frame_bytes, layout->frame_previous);

        if (layout->frame_owner && walk->frame_bytes[layout->frame_owner] >= PYTHON_OWNER_C_STACK)
                return python_add_frame(stage_index, PYTHON_FRAME_ENTRY | PYTHON_FRAME_HIDDEN, address);

        __u64 code = FIELD(__u64, walk->frame_bytes, layout->frame_code) & ~PYTHON_REFERENCE_TAG;
        if ((!code || code != walk->code) && !python_read_code(stage_index, code))
                return python_stop(walk, PYTHON_UNREADABLE);

        /* Up to 3.10, the interpreter calls itself for every function. */
        if (!layout->frame_owner && (!layout->frame_is_entry || walk->frame_bytes[layout->frame_is_entry])) {
                flags = PYTHON_FRAME_ENTRY;
                c_stack = walk->call;
                walk->call = c_stack ? user_word(c_stack + layout->call_previous) : 0;
        }
        return python_add_frame(stage_index, flags, c_stack);
}

__noinline int python_run(__u32 stage_index) {
        for (int i = 0; i < PYTHON_FRAMES_PER_RUN; i++)
                if (!python_step(stage_index))
                        return false;
        return true;
}

/* A free-threaded build need not say so in its name. Its threads are found alike, but its objects are larger. */
__noinline int python_try_free_threaded(__u32 stage_index) {
        struct python_walk *walk = python_walk_at(stage_index);
        const struct python_layout *other = walk ? python_layout_find(walk->version | PYTHON_FREE_THREADED) : NULL;

        if (!walk || !other)
                return 0;

        struct python_layout usual = walk->layout;
        __u64 code = user_word(walk->frame + usual.frame_code) & ~PYTHON_REFERENCE_TAG;
        if (python_read_code(stage_index, code))
                return 0;

        walk->layout = *other;
        if (!python_read_code(stage_index, code))
                walk->layout = usual;
        walk->version = walk->layout.version;
        return 0;
}

/* Returns false if the thread has no state of that version. */
__noinline int python_begin(__u32 stage_index, __u32 version) {
        struct python_walk *walk = python_walk_at(stage_index);
        const struct python_layout *found = python_layout_find(version);

        if (!walk || !found)
                return false;
        walk->layout = *found;

        const struct python_layout *layout = &walk->layout;
        __u64 state = python_thread_state(stage_index, (void *) bpf_get_current_task(), version);
        if (!state)
                return false;

        walk->version = version;
        walk->outcome = PYTHON_TRUNCATED;
        walk->used_bytes = sizeof(struct record_python);
        walk->call = layout->thread_call ? user_word(state + layout->thread_call) : 0;
        walk->frame = user_word(layout->thread_frame ? state + layout->thread_frame : walk->call + layout->call_frame);
        walk->code = 0;
        walk->code_type = -1ULL;
        __builtin_memset(walk->recent, 0, sizeof(walk->recent));
        python_try_free_threaded(stage_index);
        return true;
}

/* Adds the payload to a stage that has the rest of the user stack. */
__noinline int python_copy(__u32 stage_index) {
        struct stage *stage = stage_at(stage_index);
        __u32 version = stage && !(stage->user.flags & USER_STACK_32_BIT) ? python_version(stage->sample.task.pid) : 0;

        if (!stage || !version || !python_begin(stage_index, version))
                return 0;

        struct python_walk *walk = (struct python_walk *) stage->scratch;
        __u64 start = walk->start = stack_size_bytes(&stage->user) - sizeof(stage->user);
        for (int i = 0; i < PYTHON_FRAMES_MAX / PYTHON_FRAMES_PER_RUN && python_run(stage_index); i++)
                continue;

        OPAQUE(start);
        if (start > STAGE_TAIL_BYTES)
                return 0;
        *(struct record_python *) (stage->tail + start) = (struct record_python){ walk->version, walk->outcome };
        stage->user.runtime = RUNTIME_PYTHON;
        stage->user.payload_bytes = walk->used_bytes;
        return 1;
}
