/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What a sample needs of a language's runtime. BPF has no function pointers, so the table is a list of calls; each
 * returns whether the thread was its runtime's. */
#pragma once

#include "bpf/runtimes/go.h"
#include "bpf/runtimes/interpreter.h"
#include "bpf/runtimes/python.h"
#include "bpf/runtimes/v8.h"

/* For a runtime that both of the others need to have found: tags a stage that has only the registers. */
static __always_inline void runtimes_begin(__u32 stage_index) {
        interpreter_begin(stage_index);
}

/* For a runtime with stacks of its own: fills the stage's ranges. */
static __always_inline bool runtimes_copy_stacks(__u32 stage_index) {
        return go_copy_stacks(stage_index) || ruby_copy_stacks(stage_index);
}

/* For a runtime with frames off the stack: adds a tagged payload to a stage that has the rest. */
static __always_inline bool runtimes_copy(__u32 stage_index) {
        return interpreter_copy(stage_index) || python_copy(stage_index) || v8_copy(stage_index);
}
