/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Where each version of CPython 3 keeps what a sample needs, in 64-bit builds.
 * tests/programs/python/layout.c checks every number against that version's headers, and prints those of a new one. */
#pragma once

#include "python-payload.h"

/* The start of a `str`; a `bytes` is the same up to its length. This, and each offset into a `bytes` or a type, follows
 * the layout's `object_extra` bytes. */
struct python_object {
        __u64 references, type, length, hash;
        __u16 state;
};

/* Of the state, once it is shifted by the layout's `state_shift`. */
#define PYTHON_STATE_WIDTH 0x7
#define PYTHON_STATE_COMPACT 0x8
#define PYTHON_STATE_ASCII 0x10
#define PYTHON_BYTES_DATA 32
#define PYTHON_COPIES_ITEMS 8
#define PYTHON_TYPE_NAME 24
#define PYTHON_TYPE_SIZE 32
#define PYTHON_REFERENCE_TAG 7ULL /* from 3.14 on, in a frame's pointer to its code */
/* Only before 3.11. */
#define PYTHON_TUPLE_ITEMS 24
#define PYTHON_CODE_N_ARGUMENTS 16
#define PYTHON_CODE_FLAGS 36
#define PYTHON_CODE_NESTED 0x10
/* From this owner on, a frame only marks where C code called the interpreter, and lies on the C stack. */
#define PYTHON_OWNER_C_STACK 3

/* Offsets in bytes; one that a version has no use for is 0. A "call" is a _PyCFrame: what one call of the interpreter
 * from C keeps on the C stack. Without the GIL, each thread may run a "copy" of a function's instructions. */
struct python_layout {
        __u8 version;
        __u8 thread_id, thread_frame, thread_call;
        __u8 call_frame, call_previous;
        __u8 frame_previous, frame_code, frame_instruction, frame_is_entry, frame_owner, frame_copy, frame_bytes;
        __u8 code_first_line, code_file, code_name, code_qualified, code_variables, code_lines;
        __u8 code_copies, code_instructions, code_size;
        __u8 object_extra, state_shift, ascii_data, unicode_data;
};

#define FREE(minor) ((minor) | PYTHON_FREE_THREADED)
/* clang-format off */
static const struct python_layout python_layouts[] = {
        /* version  thread       call   frame                       code                                    object */
        { 8,        176, 24, 0,  0, 0,  24, 32, 104, 0, 0, 0, 108,  40, 104, 112, 0, 72, 120, 0, 0, 176,      0, 2, 48, 72 },
        { 9,        176, 24, 0,  0, 0,  24, 32, 104, 0, 0, 0, 108,  40, 104, 112, 0, 72, 120, 0, 0, 176,      0, 2, 48, 72 },
        { 10,       176, 24, 48, 0, 8,  24, 32, 96, 0, 0, 0, 100,   40, 104, 112, 0, 72, 120, 0, 0, 176,      0, 2, 48, 72 },
        { 11,       152, 0, 56,  8, 16, 48, 32, 56, 68, 0, 0, 70,   72, 112, 120, 128, 0, 136, 0, 184, 184,   0, 2, 48, 72 },
        { 12,       136, 0, 56,  0, 0,  8, 0, 56, 0, 70, 0, 71,     68, 112, 120, 128, 0, 136, 0, 192, 192,   0, 2, 40, 56 },
        { 13,       152, 72, 0,  0, 0,  8, 0, 56, 0, 70, 0, 71,     68, 112, 120, 128, 0, 136, 0, 200, 200,   0, 2, 40, 56 },
        { 14,       152, 72, 0,  0, 0,  8, 0, 56, 0, 74, 0, 75,     68, 112, 120, 128, 0, 136, 0, 208, 208,   0, 2, 40, 56 },
        { 15,       176, 72, 0,  0, 0,  8, 0, 56, 0, 74, 0, 75,     68, 112, 120, 128, 0, 136, 0, 208, 208,   0, 2, 40, 56 },
        { FREE(13), 152, 72, 0,  0, 0,  8, 0, 56, 0, 70, 0, 71,     84, 128, 136, 144, 0, 152, 0, 216, 216,   16, 2, 56, 72 },
        { FREE(14), 152, 72, 0,  0, 0,  8, 0, 56, 0, 78, 72, 79,    84, 128, 136, 144, 0, 152, 224, 232, 232, 16, 8, 56, 72 },
        { FREE(15), 176, 72, 0,  0, 0,  8, 0, 56, 0, 78, 72, 79,    84, 128, 136, 144, 0, 152, 224, 232, 232, 16, 8, 56, 72 },
};
/* clang-format on */
#undef FREE

/* NULL for a version that has none. */
static inline const struct python_layout *python_layout_find(__u32 version) {
        for (__u64 i = 0; i < sizeof(python_layouts) / sizeof(python_layouts[0]); i++)
                if (python_layouts[i].version == version)
                        return &python_layouts[i];
        return 0;
}
