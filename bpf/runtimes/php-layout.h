/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Where each version of PHP keeps what a sample needs, in 64-bit builds without thread safety.
 * tests/programs/php/layout.c checks every number against that version's headers, and prints those of a new one. */
#pragma once

#include "interpreter-payload.h"

struct php_frame {
        __u64 instruction, unused[2], function, object;
        __u32 flags, n_arguments;
        __u64 previous;
};
#define PHP_FRAME_TOP 0x20000

struct php_function {
        __u8 type;
        __u64 name, class_entry;
};
#define PHP_FUNCTION_IN_C 1

/* Part of a function that is written in PHP. */
struct php_source {
        __u64 file;
        __u32 start_line;
};

#define PHP_INSTRUCTION_BYTES 32
#define PHP_INSTRUCTION_LINE 24
#define PHP_CLASS_NAME 8
#define PHP_STRING_BYTES 24

/* Offsets in bytes. */
struct php_layout {
        __u16 version;
        __u16 globals_frame, function_size, function_instructions, function_source;
};

/* clang-format off */
static const struct php_layout php_layouts[] = {
        { 802, 488, 80, 88, 152 },
        { 803, 488, 76, 80, 144 },
        { 804, 488, 96, 104, 168 },
        { 805, 512, 96, 104, 168 },
};
/* clang-format on */

/* NULL for a version that has none. */
static inline const struct php_layout *php_layout_find(__u32 version) {
        for (__u64 i = 0; i < sizeof(php_layouts) / sizeof(php_layouts[0]); i++)
                if (php_layouts[i].version == version)
                        return &php_layouts[i];
        return 0;
}
