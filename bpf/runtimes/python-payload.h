/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Python's part of a sample. */
#pragma once

#include <linux/types.h>

/* A "version" is the minor one, with this bit for a build without the GIL. */
#define PYTHON_FREE_THREADED 0x80
#define PYTHON_MINOR(version) ((version) & ~PYTHON_FREE_THREADED)

#define PYTHON_FRAMES_MAX 2048
#define PYTHON_LINES_STEP_BYTES 1024 /* a line table is cut at a multiple of this */

enum python_outcome {
        PYTHON_COMPLETE,
        PYTHON_TRUNCATED,
        PYTHON_UNREADABLE,
};

/* It starts with this. Frames follow, innermost first. */
struct record_python {
        __u32 version; /* that they were read as */
        __u32 outcome;
};

enum python_frame_flag {
        PYTHON_FRAME_ENTRY = 1 << 0,  /* C code called it */
        PYTHON_FRAME_HIDDEN = 1 << 1, /* the interpreter's own, with no function */
        PYTHON_FRAME_NESTED = 1 << 2, /* before Python 3.11: it is defined within another function */
};

/* Followed by the texts that no earlier frame has. Positions count words from the record_python; 0 is none. */
struct python_frame {
        __u64 c_stack;     /* for an entry: an address in the interpreter's native frame, or 0 before Python 3.10 */
        __s32 instruction; /* in bytes; negative before the first */
        __u32 first_line;
        __u16 name, file, lines;
        __u16 qualifier;               /* its qualified name; before Python 3.11, the name of its first parameter */
        __u16 flags : 3, n_words : 13; /* its texts included */
};

/* The contents of a `str` or a `bytes` follow, padded to a word. */
struct python_text {
        __u32 size_bytes;
        __u32 width; /* of a character */
};
