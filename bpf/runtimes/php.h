/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* PHP's frames: a list, which starts at a global variable. */
#pragma once

#include "bpf/runtimes/interpreter-walk.h"

/* Built by GCC, the interpreter keeps its position here, and writes it to the frame only before a call. */
#if defined(__TARGET_ARCH_x86)
#define PHP_REGISTER_INSTRUCTION 15
#else
#define PHP_REGISTER_INSTRUCTION 28
#endif

static __always_inline void php_begin(struct interpreter_walk *walk, const __u64 *registers) {
        walk->header.thread = walk->header.hint.globals;
        walk->next = user_word(walk->header.thread + walk->php.layout.globals_frame);
        walk->php.instruction = registers[PHP_REGISTER_INSTRUCTION];
}

/* From the first of two positions that is within the function; or 0. */
__noinline __u32 php_line(__u64 instructions, __u32 n_instructions, __u64 first, __u64 second) {
        __u64 size_bytes = (__u64) n_instructions * PHP_INSTRUCTION_BYTES, offset = first - instructions;

        if (offset >= size_bytes || offset % PHP_INSTRUCTION_BYTES)
                offset = second - instructions;
        return offset < size_bytes ? user_word(instructions + offset + PHP_INSTRUCTION_LINE) : 0;
}

__noinline int php_step(__u32 stage_index) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        struct php_function function;
        struct php_source source;

        if (!walk || !walk->next)
                return INTERPRETER_COMPLETE;

        struct php_frame *frame = &walk->php.frame;
        if (!USER_READ(*frame, walk->next) || (!USER_READ(function, frame->function) && frame->function))
                return INTERPRETER_UNREADABLE;

        __u64 instruction = walk->php.instruction;
        walk->php.instruction = 0;
        walk->next = frame->previous;
        /* A generator that delegates has a frame with no function; a fiber starts with one that has no name. */
        if (!frame->function || (function.type == PHP_FUNCTION_IN_C && !function.name)) {
                walk->out.flags =
                        INTERPRETER_FRAME_HIDDEN | (frame->function && !instruction ? INTERPRETER_FRAME_SWITCH : 0);
                return INTERPRETER_UNFINISHED;
        }

        walk->out.name = interpreter_copy_text(stage_index, function.name + PHP_STRING_BYTES);
        if (function.class_entry && function.name)
                walk->out.scope = interpreter_copy_text(stage_index, user_word(function.class_entry + PHP_CLASS_NAME) +
                                                                             PHP_STRING_BYTES);
        if (function.type == PHP_FUNCTION_IN_C)
                return INTERPRETER_UNFINISHED;

        const struct php_layout *layout = &walk->php.layout;
        (void) USER_READ(source, frame->function + layout->function_source);
        walk->out.flags = (frame->flags & PHP_FRAME_TOP ? INTERPRETER_FRAME_ENTRY : 0) |
                          (function.name ? 0 : INTERPRETER_FRAME_SCRIPT);
        walk->out.file = interpreter_copy_text(stage_index, source.file + PHP_STRING_BYTES);
        walk->out.start_line = source.start_line;
        walk->out.line = php_line(user_word(frame->function + layout->function_instructions),
                                  user_word(frame->function + layout->function_size), instruction, frame->instruction)
                                 ?: source.start_line;
        return INTERPRETER_UNFINISHED;
}
