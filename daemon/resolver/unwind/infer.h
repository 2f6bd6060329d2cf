/* Steps out of code that has no unwind tables, each checked against the call that it returns to. */
#pragma once

#include "daemon/resolver/arch.h"
#include "daemon/resolver/unwind/call-site.h"

/* Only x86-64 code can be read. */
static inline bool walk_can_infer(const Walk *walk) {
        return ARCH_HAS_DECODER && walk->machine->word_size == 8;
}

/* Whether the return address lay where the ABI has a call put it. */
static inline bool walk_is_aligned(const Walk *walk) {
        return walk->machine->word_size == 4 || walk->machine->registers[REGISTER_SP] % 16 == 0;
}

/* Whether the last step has led out of the first function of a fiber, whose return address was 0. */
bool walk_has_left_fiber(const Walk *walk);
/* Whether the frame is the first of a thread or a fiber, by its code alone. */
bool infer_is_root(const Walk *walk);
/* Whether all paths were followed and none returns: the function never does, or only after an indirect jump. */
bool infer_return_is_hidden(const Walk *walk);
/* Fills a blank rule from the frame's instructions, if they lead to a return, or from its symbol to here. */
bool infer_rule(const Walk *walk, Rule *rule);

/* These move to the caller's frame and locate it, unless that is contradicted: then they leave the walk alone. */
bool infer_by_rule(Walk *walk, const Rule *rule);
bool infer_by_instructions(Walk *walk);
bool infer_by_frame_pointer(Walk *walk);
/* Where there is no decoder: tries whether the innermost function has no frame at all. */
bool infer_frameless_leaf(Walk *walk);
