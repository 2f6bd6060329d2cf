/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The part of a sample that Ruby, PHP and Perl have in common. */
#pragma once

#include <linux/types.h>

#define INTERPRETER_FRAMES_MAX 4096
#define INTERPRETER_TEXT_MAX_BYTES 512

enum interpreter_outcome {
        INTERPRETER_UNFINISHED,
        INTERPRETER_COMPLETE,
        INTERPRETER_UNREADABLE,
};

/* How to read a process. */
struct interpreter_hint {
        __u32 runtime; /* a runtime_tag */
        __u32 version; /* of the layout, if the runtime has several */
        __u64 globals; /* an address, if the runtime needs one */
};

#define INTERPRETER_VERSION(major, minor) ((major) *100 + (minor))

/* It starts with this. Frames follow, innermost first. */
struct record_interpreter {
        struct interpreter_hint hint; /* that they were read by */
        __u64 thread;                 /* the interpreter's state of it */
        __u64 outcome;
};

enum interpreter_frame_flag {
        INTERPRETER_FRAME_ENTRY = 1 << 0,  /* C code called the interpreter for it */
        INTERPRETER_FRAME_HIDDEN = 1 << 1, /* the interpreter's own, with no function */
        INTERPRETER_FRAME_SCRIPT = 1 << 2, /* code outside any function, which has no name */
        INTERPRETER_FRAME_SWITCH = 1 << 3, /* the frames beyond it ran on another native stack */
};

/* Followed by the items that no earlier frame has. Positions count words from the record_interpreter; 0 is none. */
struct interpreter_frame {
        __u32 line, start_line;
        __u16 name, file;
        __u16 scope;                   /* its class or package; for Ruby, a ruby_method */
        __u16 flags : 4, n_words : 12; /* its items included */
};

struct interpreter_text {
        __u64 address;
        char bytes[]; /* with a NUL, and padded to a word. Empty if the page was not mapped in. */
};

/* IDs and shapes are never freed, so the resolver can look them up later. */
struct ruby_method {
        __u64 id;
        __u64 function; /* if it is written in C */
        /* Before 3.3, what tells whether `class_name` is that or some other variable: an ID, or a shape and an index.
         */
        __u64 variable;
        __u32 class_name;
        __u32 is_singleton;
};
