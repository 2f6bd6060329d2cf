/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Where each version of CPython 3 keeps what a sample needs, in 64-bit builds with the GIL.
 * tests/programs/python/layout.c checks every number against that version's headers, and prints those of a new one. */
#pragma once

#include "python-payload.h"

/* The start of a `str`; a `bytes` is the same up to its length. */
struct python_object {
        __u64 references, type, length, hash;
        __u8 state;
};

#define PYTHON_STATE_WIDTH_SHIFT 2
#define PYTHON_STATE_COMPACT 0x20
#define PYTHON_STATE_ASCII 0x40
#define PYTHON_BYTES_DATA 32
#define PYTHON_TYPE_NAME 24
#define PYTHON_TYPE_SIZE 32
/* From this owner on, a frame only marks where C code called the interpreter, and lies on the C stack. */
#define PYTHON_OWNER_C_STACK 3

/* Offsets in bytes; one that a version has no use for is 0. A "call" is a _PyCFrame: what one call of the interpreter
 * from C keeps on the C stack. */
struct python_layout {
        __u8 thread_id, thread_frame, thread_call;
        __u8 call_frame, call_previous;
        __u8 frame_previous, frame_code, frame_instruction, frame_is_entry, frame_owner, frame_bytes;
        __u8 code_first_line, code_file, code_name, code_lines, code_instructions, code_size;
        __u8 ascii_data, unicode_data;
};

/* clang-format off */
static const struct python_layout python_layouts[PYTHON_MINOR_MAX - PYTHON_MINOR_MIN + 1] = {
        /*          thread            call      frame                        code                          str */
        /* 3.8  */ { 176, 24, 0,      0, 0,     24, 32, 104, 0, 0, 108,      40, 104, 112, 120, 0, 176,    48, 72 },
        /* 3.9  */ { 176, 24, 0,      0, 0,     24, 32, 104, 0, 0, 108,      40, 104, 112, 120, 0, 176,    48, 72 },
        /* 3.10 */ { 176, 24, 48,     0, 8,     24, 32, 96, 0, 0, 100,       40, 104, 112, 120, 0, 176,    48, 72 },
        /* 3.11 */ { 152, 0, 56,      8, 16,    48, 32, 56, 68, 0, 70,       72, 112, 120, 136, 184, 184,  48, 72 },
        /* 3.12 */ { 136, 0, 56,      0, 0,     8, 0, 56, 0, 70, 71,         68, 112, 120, 136, 192, 192,  40, 56 },
        /* 3.13 */ { 152, 72, 0,      0, 0,     8, 0, 56, 0, 70, 71,         68, 112, 120, 136, 200, 200,  40, 56 },
        /* 3.14 */ { 152, 72, 0,      0, 0,     8, 0, 56, 0, 74, 75,         68, 112, 120, 136, 208, 208,  40, 56 },
};
/* clang-format on */
