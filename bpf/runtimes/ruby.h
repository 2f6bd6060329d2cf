/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Ruby's frames: an array that grows downwards, one for each fiber. */
#pragma once

#include "bpf/runtimes/interpreter-walk.h"

#define RUBY_BLOCK_DEPTH_MAX 16
#define RUBY_THREAD_START_MAX_BYTES (64 * 1024)

/* The index of a line table has ranks for the first instructions, 9 to a word, and then bit sets in blocks. */
#define RUBY_INDEX_DIRECT 54
struct ruby_index_block {
        __u32 rank;
        __u64 word_ranks, bits[8];
};

static __always_inline bool ruby_is_thread(const struct interpreter_walk *walk, __u64 address) {
        struct ruby_context context;

        return USER_READ(context, address) && context.frame - context.stack <= context.stack_words * 8 &&
               user_word(context.thread + walk->ruby.layout.thread_context) == address;
}

static __always_inline void ruby_begin(struct interpreter_walk *walk) {
        struct ruby_context context;

        (void) USER_READ(context, walk->header.thread);
        walk->next = context.frame;
        walk->ruby.start = context.stack;
        walk->ruby.end = context.stack + context.stack_words * 8;
}

/* Ruby's own stack takes the top of a fiber's native one; and before 3.3, a megabyte near the top of a thread's.
 * Returns 0 if it lies elsewhere. */
__noinline int ruby_copy_stacks(__u32 stage_index) {
        struct stage *stage = stage_at(stage_index);

        if (!stage || stage->user.runtime != RUNTIME_RUBY)
                return 0;

        const struct interpreter_walk *walk = (struct interpreter_walk *) stage->scratch;
        __u64 sp = stage->user.registers[REGISTER_SP], top = stack_top((void *) bpf_get_current_task(), sp);
        if (walk->ruby.start - sp > THREAD_STACK_REACH_BYTES || (top && top <= walk->ruby.start))
                return 0;

        stack_copy_range(stage_index, false, sp, walk->ruby.start);
        if (top - walk->ruby.end <= RUBY_THREAD_START_MAX_BYTES)
                stack_copy_range(stage_index, true, walk->ruby.end + RED_ZONE_BYTES, top);
        return 1;
}

/* How many entries of a line table start at or before an instruction. */
__noinline __u32 ruby_rank(__u64 index, __u64 instruction) {
        if (instruction < RUBY_INDEX_DIRECT)
                return user_word(index + instruction / 9 * 8) >> instruction % 9 * 7 & 0x7f;

        __u64 rest = instruction - RUBY_INDEX_DIRECT, word = rest / 64 % 8;
        const struct ruby_index_block *block = (void *) index + RUBY_INDEX_DIRECT / 9 * 8 + rest / 512 * sizeof(*block);
        return (__u32) user_word((__u64) &block->rank) +
               (word ? user_word((__u64) &block->word_ranks) >> (word - 1) * 9 & 0x1ff : 0) +
               __builtin_popcountll(user_word((__u64) &block->bits[word]) << (63 - rest % 64));
}

/* `done` counts the words of bytecode up to the program counter, which has moved past the instruction. */
__noinline __u32 ruby_line(__u64 table, __u64 done) {
        struct ruby_lines lines;

        if (!USER_READ(lines, table))
                return 0;

        __u64 entry = lines.n_entries > 1 ? ruby_rank(lines.index, done - 1) - 1 : 0;
        return entry < lines.n_entries ? user_word(lines.entries + entry * RUBY_LINE_ENTRY_BYTES) : 0;
}

/* A path may be a pair: as it was given, and the real one if it is a file's. */
__noinline __u32 ruby_copy_string(__u32 stage_index, __u64 string) {
        const struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        __u64 flags = user_word(string);

        if ((flags & RUBY_TYPE) == RUBY_TYPE_ARRAY) {
                __u64 items = flags & RUBY_ARRAY_EMBEDDED ? string + RUBY_ARRAY_ITEMS
                                                          : user_word(string + RUBY_ARRAY_POINTER);

                string = user_word(items + 8);
                if (string < PAGE_BYTES)
                        string = user_word(items);
                flags = user_word(string);
        }
        if (!walk || (flags & RUBY_TYPE) != RUBY_TYPE_STRING)
                return 0;
        return interpreter_copy_text(stage_index, flags & RUBY_STRING_ON_HEAP
                                                          ? user_word(string + RUBY_STRING_POINTER)
                                                          : string + walk->ruby.layout.string_bytes);
}

/* The object in one of a class's fields, or 0. Notes in the walk's method which variable that is. */
__noinline __u64 ruby_class_field(__u32 stage_index, __u64 class, __u64 index) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        struct ruby_31_entry entry = {};
        struct ruby_31_table table;

        if (!walk)
                return 0;
        if (walk->ruby.layout.version == INTERPRETER_VERSION(3, 1)) {
                if (USER_READ(table,
                              user_word(user_word(class + RUBY_31_CLASS_EXTENSION) + RUBY_31_EXTENSION_VARIABLES)) &&
                    table.start + index < table.end)
                        (void) USER_READ(entry, table.entries + (table.start + index) * sizeof(entry));
        } else if (walk->ruby.layout.version == INTERPRETER_VERSION(3, 2)) {
                entry.id = user_word(class) >> 32 << 32 | index;
                entry.value = user_word(user_word(class + RUBY_32_CLASS_VARIABLES) + index * 8);
        } else
                entry.value = user_word(class + RUBY_CLASS_FIELDS + index * 8);
        walk->ruby.method.variable = entry.id;
        return entry.value >= PAGE_BYTES && entry.value % 8 == 0 ? entry.value : 0;
}

/* Gives the walk's method the name of a class. If it is the singleton of another class instead, returns that. */
__noinline __u64 ruby_copy_class(__u32 stage_index, __u64 class) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        struct ruby_object object;

        for (__u64 i = 0; walk && i < RUBY_CLASS_N_FIELDS; i++) {
                __u64 field = ruby_class_field(stage_index, class, i);

                if (!field || !USER_READ(object, field))
                        continue;

                __u64 type = object.flags & RUBY_TYPE;
                if (object.class == class)
                        return type == RUBY_TYPE_CLASS || type == RUBY_TYPE_MODULE ? field : 0;
                if (type == RUBY_TYPE_STRING) {
                        walk->ruby.method.class_name = ruby_copy_string(stage_index, field);
                        break;
                }
        }
        return 0;
}

/* Returns the position of a ruby_method. */
__noinline __u32 ruby_copy_method(__u32 stage_index, __u64 address, __u32 is_in_c) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        struct ruby_method_entry entry;
        struct ruby_definition definition;

        if (!walk || !address)
                return 0;

        __u32 position = interpreter_recall(walk, address);
        if (position || !USER_READ(entry, address))
                return position;
        if ((entry.flags & RUBY_INTERNAL_TYPE) == RUBY_INTERNAL_VARIABLES)
                (void) USER_READ(entry, entry.link);
        if ((entry.flags & RUBY_INTERNAL_TYPE) != RUBY_INTERNAL_METHOD || !USER_READ(definition, entry.definition))
                return 0;

        walk->ruby.method = (struct ruby_method){ .id = definition.id, .function = is_in_c ? definition.function : 0 };
        __u64 attached = ruby_copy_class(stage_index, entry.owner);
        if (attached) {
                walk->ruby.method.is_singleton = true;
                ruby_copy_class(stage_index, attached);
        }

        struct ruby_method *method = interpreter_output(walk, walk->used_bytes);
        if (!method)
                return 0;
        *method = walk->ruby.method;
        return interpreter_keep(walk, address, sizeof(*method));
}

static __always_inline bool ruby_read_environment(struct ruby_environment *environment, __u64 pointer) {
        return USER_READ(*environment, (pointer & ~3ULL) - __builtin_offsetof(struct ruby_environment, flags));
}

/* The entry of the method in whose text the code of a frame stands, or 0. */
__noinline __u64 ruby_find_method(__u64 pointer) {
        struct ruby_environment environment;

        for (int i = 0; i < RUBY_BLOCK_DEPTH_MAX && ruby_read_environment(&environment, pointer); i++) {
                if (environment.flags & RUBY_ENVIRONMENT_LOCAL)
                        return (environment.flags & RUBY_FRAME_KIND) == RUBY_FRAME_METHOD ? environment.method : 0;
                pointer = environment.outer;
        }
        return 0;
}

__noinline int ruby_step(__u32 stage_index) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        struct ruby_environment environment;
        struct ruby_frame frame;
        struct ruby_body body;

        if (!walk || walk->next >= walk->ruby.end)
                return INTERPRETER_COMPLETE;
        if (!USER_READ(frame, walk->next) || !ruby_read_environment(&environment, frame.environment))
                return INTERPRETER_UNREADABLE;
        walk->next += walk->ruby.layout.frame_bytes;

        __u64 kind = environment.flags & RUBY_FRAME_KIND;
        if (kind == RUBY_FRAME_C_METHOD) {
                walk->out.scope = ruby_copy_method(stage_index, environment.method, true);
                return INTERPRETER_UNFINISHED;
        }
        /* The last is made for the start-up code of an extension. */
        if (kind == RUBY_FRAME_C_BLOCK || kind == RUBY_FRAME_DUMMY || (kind == RUBY_FRAME_TOP && !frame.pc)) {
                walk->out.flags = INTERPRETER_FRAME_HIDDEN;
                return INTERPRETER_UNFINISHED;
        }

        __u64 address = user_word(frame.code + RUBY_CODE_BODY);
        if (!USER_READ(body, address))
                return INTERPRETER_UNREADABLE;
        walk->out.flags = environment.flags & RUBY_FRAME_FINISH ? INTERPRETER_FRAME_ENTRY : 0;
        walk->out.name = ruby_copy_string(stage_index, body.label);
        walk->out.file = ruby_copy_string(stage_index, body.path);
        if (kind != RUBY_FRAME_EVAL)
                walk->out.scope = ruby_copy_method(
                        stage_index,
                        kind == RUBY_FRAME_METHOD ? environment.method : ruby_find_method(frame.environment), false);

        /* Compiled code writes the program counter only when something may look at it. */
        __u64 done = (frame.pc - body.instructions) / 8;
        walk->out.line = walk->out.start_line = body.first_line >> walk->ruby.layout.first_line_shift;
        if (done - 1 < body.n_instructions)
                walk->out.line = ruby_line(address + walk->ruby.layout.body_lines, done);
        return INTERPRETER_UNFINISHED;
}
