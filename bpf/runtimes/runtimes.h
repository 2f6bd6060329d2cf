/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What a sample needs of a language's runtime, beyond the native stack. */
#pragma once

#include "bpf/runtimes/python.h"

static __always_inline void runtimes_copy(__u32 stage_index) {
        python_copy(stage_index);
}
