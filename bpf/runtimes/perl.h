/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Perl's frames: a list of stacks of contexts, in which those of calls are linked. A context holds the statement that
 * made the call, so each frame takes its line from the one before. */
#pragma once

#include "bpf/runtimes/interpreter-walk.h"

static __always_inline bool perl_is_thread(__u64 address) {
        struct perl_state state;

        return USER_READ(state, address + PERL_INTERPRETER_STATE) && state.values && state.statement &&
               user_word(state.stack + __builtin_offsetof(struct perl_stack, values)) == state.values;
}

static __always_inline void perl_enter_stack(struct interpreter_walk *walk, __u64 stack) {
        walk->next = stack;
        walk->perl.index = user_word(stack + __builtin_offsetof(struct perl_stack, last_call));
}

static __always_inline void perl_begin(struct interpreter_walk *walk) {
        struct perl_state state;

        (void) USER_READ(state, walk->header.thread + PERL_INTERPRETER_STATE);
        walk->perl.statement = state.statement;
        perl_enter_stack(walk, state.stack);
}

/* Returns false unless the subroutine is running: a context that is being made still holds an earlier one. */
static __always_inline bool perl_copy_names(__u32 stage_index, struct interpreter_walk *walk, __u64 address) {
        struct perl_package *package = &walk->perl.package;
        struct perl_glob *glob = &walk->perl.glob;
        struct perl_code *code = &walk->perl.code;

        if (!USER_READ(*code, user_word(address)) || !code->depth)
                return false;

        glob->name = code->name;
        glob->package = code->package;
        if (!(code->flags & PERL_CODE_NAMED))
                (void) USER_READ(*glob, user_word(code->name));
        (void) USER_READ(*package, user_word(glob->package));

        walk->out.name = interpreter_copy_text(stage_index, glob->name + PERL_KEY_BYTES);
        walk->out.scope = interpreter_copy_text(
                stage_index, (package->n_names ? user_word(package->name) : package->name) + PERL_KEY_BYTES);
        walk->out.file = interpreter_copy_text(stage_index, code->file);
        return true;
}

static __always_inline void perl_add_script(__u32 stage_index, struct interpreter_walk *walk) {
        walk->out.flags |= INTERPRETER_FRAME_SCRIPT;
        walk->out.file = interpreter_copy_text(stage_index, user_word(walk->perl.statement + PERL_STATEMENT_FILE));
}

__noinline int perl_step(__u32 stage_index) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);

        if (!walk || !walk->next)
                return INTERPRETER_COMPLETE;

        struct perl_context *context = &walk->perl.context;
        struct perl_stack *stack = &walk->perl.stack;
        if (!USER_READ(*stack, walk->next))
                return INTERPRETER_UNREADABLE;
        walk->out.line = user_word(walk->perl.statement + PERL_STATEMENT_LINE);

        /* The program and the block of a `sort` are run without a call. */
        if (walk->perl.index < 0) {
                if (!stack->previous ||
                    (stack->type == PERL_STACK_SORT && !(walk->last_flags & INTERPRETER_FRAME_ENTRY)))
                        walk->out.flags = INTERPRETER_FRAME_ENTRY;
                if (stack->previous)
                        walk->out.flags |= INTERPRETER_FRAME_HIDDEN;
                else
                        perl_add_script(stage_index, walk);
                perl_enter_stack(walk, stack->previous);
                return INTERPRETER_UNFINISHED;
        }

        if (!USER_READ(*context, stack->contexts + (__u64) walk->perl.index * PERL_CONTEXT_BYTES))
                return INTERPRETER_UNREADABLE;
        walk->perl.index = context->previous_call < walk->perl.index ? context->previous_call : walk->perl.index - 1;

        bool is_eval = (context->type & PERL_CONTEXT_TYPE) == PERL_CONTEXT_EVAL;
        if (is_eval && context->type & PERL_CONTEXT_EVAL_BLOCK) {
                walk->out.flags = INTERPRETER_FRAME_HIDDEN;
                return INTERPRETER_UNFINISHED;
        }

        walk->out.flags = context->return_op ? 0 : INTERPRETER_FRAME_ENTRY;
        if (is_eval)
                perl_add_script(stage_index, walk);
        else if (context->type & PERL_CONTEXT_IN_PATTERN || !perl_copy_names(stage_index, walk, context->code))
                walk->out.flags |= INTERPRETER_FRAME_HIDDEN;
        walk->perl.statement = context->statement;
        return INTERPRETER_UNFINISHED;
}
