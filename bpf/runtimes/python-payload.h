/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Python's part of a sample. */
#pragma once

#include <linux/types.h>

#define PYTHON_MINOR_MIN 8
#define PYTHON_MINOR_MAX 14
#define PYTHON_FRAMES_MAX 2048
#define PYTHON_LINES_STEP_BYTES 1024 /* a line table is cut at a multiple of this */

enum python_outcome {
        PYTHON_COMPLETE,
        PYTHON_TRUNCATED,
        PYTHON_UNREADABLE,
};

/* It starts with this. Frames follow, innermost first. */
struct record_python {
        __u32 minor; /* the version that they were read as */
        __u32 outcome;
};

enum python_frame_flag {
        PYTHON_FRAME_ENTRY = 1 << 0,  /* C code called it */
        PYTHON_FRAME_HIDDEN = 1 << 1, /* the interpreter's own, with no function */
};

/* Followed by the texts that no earlier frame has. Positions count words from the record_python; 0 is none. */
struct python_frame {
        __u64 c_stack;     /* for an entry: an address in the interpreter's native frame, or 0 before Python 3.10 */
        __s32 instruction; /* in bytes; negative before the first */
        __u32 first_line;
        __u16 name, file, lines;
        __u16 flags : 2, n_words : 14; /* its texts included */
};

/* The contents of a `str` or a `bytes` follow, padded to a word. */
struct python_text {
        __u32 size_bytes;
        __u32 width; /* of a character */
};
