/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Ruby's frames: an array that grows downwards, one for each fiber. */
#pragma once

#include "bpf/runtimes/interpreter-walk.h"

#define RUBY_BLOCK_DEPTH_MAX 16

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
        walk->ruby.end = context.stack + context.stack_words * 8;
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

/* Returns the position of a ruby_method. */
__noinline __u32 ruby_copy_method(__u32 stage_index, __u64 address, __u32 is_in_c) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        struct ruby_method *method = walk ? interpreter_output(walk, walk->used_bytes) : NULL;
        struct ruby_method_entry entry;
        struct ruby_definition definition;

        if (!method || !USER_READ(entry, address))
                return 0;
        if ((entry.flags & RUBY_INTERNAL_TYPE) == RUBY_INTERNAL_VARIABLES) {
                address = entry.link;
                (void) USER_READ(entry, address);
        }

        __u32 position = interpreter_recall(walk, address);
        if (position || (entry.flags & RUBY_INTERNAL_TYPE) != RUBY_INTERNAL_METHOD ||
            !USER_READ(definition, entry.definition))
                return position;
        *method = (struct ruby_method){ address, definition.serial, definition.id, is_in_c ? definition.function : 0 };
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
