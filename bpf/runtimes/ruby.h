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
static __always_inline __u32 ruby_rank(__u64 index, __u64 instruction) {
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

/* Returns the address of the characters, or 0. A path may be a pair: as it was given, and the real one if it is a
 * file's. */
__noinline __u64 ruby_find_text(__u32 stage_index, __u64 string) {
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
        return flags & RUBY_STRING_ON_HEAP ? user_word(string + RUBY_STRING_POINTER)
                                           : string + walk->ruby.layout.string_bytes;
}

static __always_inline __u32 ruby_copy_string(__u32 stage_index, __u64 string) {
        return interpreter_copy_text(stage_index, ruby_find_text(stage_index, string));
}

/* What one of a class's fields holds. Notes in the walk's method which variable that is. */
static __always_inline __u64 ruby_class_field(struct ruby_walk *walk, __u64 class, __u64 index) {
        struct ruby_31_entry entry = {};
        struct ruby_31_table table;

        if (walk->layout.version == INTERPRETER_VERSION(3, 1)) {
                if (USER_READ(table,
                              user_word(user_word(class + RUBY_31_CLASS_EXTENSION) + RUBY_31_EXTENSION_VARIABLES) +
                                      RUBY_31_TABLE_START) &&
                    table.start + index < table.end)
                        (void) USER_READ(entry, table.entries + (table.start + index) * sizeof(entry));
        } else if (walk->layout.version == INTERPRETER_VERSION(3, 2)) {
                entry.id = user_word(class) >> 32 << 32 | index;
                entry.value = user_word(user_word(class + RUBY_32_CLASS_VARIABLES) + index * 8);
        } else
                entry.value = user_word(class + RUBY_CLASS_FIELDS + index * 8);
        walk->method.variable = entry.id;
        return entry.value;
}

/* Returns the field if it is a string, or a class of which this one is the singleton, as the walk's method then says.
 */
__noinline __u64 ruby_try_field(__u32 stage_index, __u64 class, __u64 index) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        __u64 field = walk ? ruby_class_field(&walk->ruby, class, index) : 0;
        struct ruby_object object;

        if (!walk || field < PAGE_BYTES || field % 8 || !USER_READ(object, field))
                return 0;

        __u64 type = object.flags & RUBY_TYPE;
        if (object.class != class)
                return type == RUBY_TYPE_STRING ? field : 0;
        walk->ruby.method.is_singleton = true;
        return type == RUBY_TYPE_CLASS || type == RUBY_TYPE_MODULE ? field : 0;
}

static __always_inline __u64 ruby_search_class(__u32 stage_index, __u64 class) {
        __u64 found = 0;

        for (__u64 i = 0; i < RUBY_CLASS_N_FIELDS && !found; i++)
                found = ruby_try_field(stage_index, class, i);
        return found;
}

static __always_inline bool ruby_read_environment(struct ruby_environment *environment, __u64 pointer) {
        return USER_READ(*environment, (pointer & ~3ULL) - __builtin_offsetof(struct ruby_environment, flags));
}

/* The entry of the method in whose text the code of the frame stands, or 0. */
__noinline __u64 ruby_find_method(__u32 stage_index) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);

        for (int i = 0; walk && i < RUBY_BLOCK_DEPTH_MAX; i++) {
                struct ruby_environment *environment = &walk->ruby.environment;
                __u64 kind = environment->flags & RUBY_FRAME_KIND;

                if (kind == RUBY_FRAME_METHOD || kind == RUBY_FRAME_C_METHOD)
                        return environment->method;
                if (kind == RUBY_FRAME_EVAL || environment->flags & RUBY_ENVIRONMENT_LOCAL ||
                    !ruby_read_environment(environment, environment->outer))
                        break;
        }
        return 0;
}

/* Gives the frame that ruby_read_frame() has just read its ruby_method. */
__noinline int ruby_add_method(__u32 stage_index) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        __u64 address = ruby_find_method(stage_index);

        if (!walk || !address || (walk->out.scope = interpreter_recall(walk, address)))
                return 0;

        struct ruby_walk *ruby = &walk->ruby;
        if (USER_READ(ruby->entry, address) && (ruby->entry.flags & RUBY_INTERNAL_TYPE) == RUBY_INTERNAL_VARIABLES)
                (void) USER_READ(ruby->entry, ruby->entry.link);
        if ((ruby->entry.flags & RUBY_INTERNAL_TYPE) != RUBY_INTERNAL_METHOD ||
            !USER_READ(ruby->definition, ruby->entry.definition))
                return 0;

        ruby->method = (struct ruby_method){ .id = ruby->definition.id,
                                             .function = walk->out.name ? 0 : ruby->definition.function };
        __u64 name = ruby_search_class(stage_index, ruby->entry.owner);
        if (ruby->method.is_singleton)
                name = name ? ruby_search_class(stage_index, name) : 0;
        ruby->method.class_name = name ? ruby_copy_string(stage_index, name) : 0;

        struct ruby_method *method = interpreter_output(walk, walk->used_bytes);
        if (method) {
                *method = ruby->method;
                walk->out.scope = interpreter_keep(walk, address, sizeof(*method));
        }
        return 0;
}

__noinline int ruby_read_frame(__u32 stage_index) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);

        if (!walk || walk->next >= walk->ruby.end)
                return INTERPRETER_COMPLETE;

        struct ruby_walk *ruby = &walk->ruby;
        if (!USER_READ(ruby->frame, walk->next) || !ruby_read_environment(&ruby->environment, ruby->frame.environment))
                return INTERPRETER_UNREADABLE;
        walk->next += ruby->layout.frame_bytes;

        /* The last kind is made for the start-up code of an extension. */
        __u64 kind = ruby->environment.flags & RUBY_FRAME_KIND;
        if (kind == RUBY_FRAME_C_BLOCK || kind == RUBY_FRAME_DUMMY || (kind == RUBY_FRAME_TOP && !ruby->frame.pc))
                walk->out.flags = INTERPRETER_FRAME_HIDDEN;
        if (kind == RUBY_FRAME_C_METHOD || walk->out.flags)
                return INTERPRETER_UNFINISHED;

        __u64 address = user_word(ruby->frame.code + RUBY_CODE_BODY);
        if (!USER_READ(ruby->body, address))
                return INTERPRETER_UNREADABLE;
        walk->out.flags = ruby->environment.flags & RUBY_FRAME_FINISH ? INTERPRETER_FRAME_ENTRY : 0;
        walk->out.name = ruby_copy_string(stage_index, ruby->body.label);
        walk->out.file = ruby_copy_string(stage_index, ruby->body.path);

        /* Compiled code writes the program counter only when something may look at it. */
        __u64 done = (ruby->frame.pc - ruby->body.instructions) / 8;
        walk->out.line = walk->out.start_line = ruby->body.first_line >> ruby->layout.first_line_shift;
        if (done - 1 < ruby->body.n_instructions)
                walk->out.line = ruby_line(address + ruby->layout.body_lines, done);
        return INTERPRETER_UNFINISHED;
}

/* In two parts, as calls may only go eight deep. */
static __always_inline int ruby_step(__u32 stage_index, const struct interpreter_walk *walk) {
        int outcome = ruby_read_frame(stage_index);

        if (outcome == INTERPRETER_UNFINISHED && !(walk->out.flags & INTERPRETER_FRAME_HIDDEN))
                ruby_add_method(stage_index);
        return outcome;
}
