/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Where Perl keeps what a sample needs, in 64-bit builds with threads. It is the same in each version listed here.
 * tests/programs/perl/layout.c checks every number against the headers. */
#pragma once

#include "interpreter-payload.h"

static inline _Bool perl_is_known(__u32 version) {
        return version == 536 || version == 540 || version == 542;
}

#define PERL_INTERPRETER_STATE 208
struct perl_state {
        __u64 statement, values, stack;
};

/* Magic, sorting, signals and the like each run on a new stack of contexts. */
struct perl_stack {
        __u64 values, contexts, previous, unused[2];
        __s32 last_call, type;
};
#define PERL_STACK_SORT 3

/* That of a call: of a subroutine, a format or an eval. */
#define PERL_CONTEXT_BYTES 104
struct perl_context {
        __u8 type;
        __u64 unused_1, statement, unused_2[3], return_op;
        __s32 previous_call;
        __u64 unused_3, code;
};
#define PERL_CONTEXT_TYPE 0xf
#define PERL_CONTEXT_EVAL 11
#define PERL_CONTEXT_EVAL_BLOCK 0x40
#define PERL_CONTEXT_IN_PATTERN 0x80

#define PERL_STATEMENT_LINE 36
#define PERL_STATEMENT_FILE 48

/* The first word of a value points at its body, which these describe. */
struct perl_code {
        __u64 unused_1[4], package, unused_2[2], name, file, unused_3[2];
        __u32 unused_4, flags, depth;
};
#define PERL_CODE_NAMED 0x8000 /* otherwise its name is that of a glob */

struct perl_glob {
        __u64 unused[4], name, package;
};

struct perl_package {
        __u64 unused_1[4], name;
        __u32 unused_2[5];
        __s32 n_names; /* unless it is 0, `name` points at a list */
};

#define PERL_KEY_BYTES 8
