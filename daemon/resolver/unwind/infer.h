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

/* Whether a step from `callee` to `caller` is free of contradiction. Locates the caller. */
bool infer_step_fits(Walk *caller, const Walk *callee);
/* Whether the frame is the first of a thread or a fiber, by its code alone. */
bool infer_is_root(const Walk *walk);

/* These move to the caller's frame, or return false and leave the walk alone. */
bool infer_by_instructions(Walk *walk);
bool infer_by_frame_pointer(Walk *walk);
/* Where there is no decoder: tries whether the innermost function has no frame at all. */
bool infer_frameless_leaf(Walk *walk);
