/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The runtimes, as both BPF and the resolver know them. To the rest of the daemon, a tag and a hint are opaque. */
#pragma once

#include "interpreter-payload.h"

enum runtime_tag {
        RUNTIME_NONE,
        RUNTIME_GO,
        RUNTIME_PYTHON,
        RUNTIME_PERF_MAP,
        RUNTIME_HOTSPOT,
        RUNTIME_V8,
        RUNTIME_RUBY,
        RUNTIME_PHP,
        RUNTIME_PERL,
        RUNTIME_COUNT,
};

/* What the resolver has learnt about a process, by PID. It is removed at exec and at exit. It has no padding. */
struct process_hint {
        __s32 go_g_offset;    /* on x86-64: where a thread keeps its goroutine, from the thread pointer */
        __u32 go_curg_offset; /* where Go's `m` keeps the goroutine that it works for; 0 if the program is not Go */
        __u32 python_version; /* if the program's name does not tell */
        __u32 v8_offsets;
        struct interpreter_hint interpreter;
};
