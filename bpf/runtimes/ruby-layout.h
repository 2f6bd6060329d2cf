/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Where each version of Ruby keeps what a sample needs, in 64-bit builds. tests/programs/ruby/layout.c checks every
 * number against that version's internal headers, and prints those of a new one. */
#pragma once

#include "interpreter-payload.h"

struct ruby_context {
        __u64 stack, stack_words, frame, unused[3], thread;
};

struct ruby_frame {
        __u64 pc, sp, code, self, environment;
};

/* A frame points at the flags. */
struct ruby_environment {
        __u64 method, outer, flags;
};

#define RUBY_ENVIRONMENT_LOCAL 0x2
#define RUBY_FRAME_FINISH 0x20
#define RUBY_FRAME_KIND 0x7fff0001
#define RUBY_FRAME_METHOD 0x11110001
#define RUBY_FRAME_TOP 0x44440001
#define RUBY_FRAME_C_METHOD 0x55550001
#define RUBY_FRAME_C_BLOCK 0x66660001
#define RUBY_FRAME_EVAL 0x77770001
#define RUBY_FRAME_DUMMY 0x79990001

#define RUBY_CODE_BODY 16
struct ruby_body {
        __u32 type, n_instructions;
        __u64 instructions, unused[6], path, base_label, label;
        __u32 first_line;
};

struct ruby_lines {
        __u64 entries, unused;
        __u32 n_entries;
        __u64 index;
};
#define RUBY_LINE_ENTRY_BYTES 12

/* A frame that has set $~ or $_ points at those variables instead, whose second word leads here. */
struct ruby_method_entry {
        __u64 flags, link, definition, unused, owner;
};

struct ruby_definition {
        __u64 type, function, unused[2], id;
};

struct ruby_object {
        __u64 flags, class;
};

/* Of its flags. */
#define RUBY_TYPE 0x1f
#define RUBY_TYPE_CLASS 0x02
#define RUBY_TYPE_MODULE 0x03
#define RUBY_TYPE_STRING 0x05
#define RUBY_TYPE_ARRAY 0x07
#define RUBY_INTERNAL_TYPE 0xf01f
#define RUBY_INTERNAL_VARIABLES 0x201a
#define RUBY_INTERNAL_METHOD 0x601a
#define RUBY_STRING_ON_HEAP 0x2000
#define RUBY_ARRAY_EMBEDDED 0x2000

#define RUBY_STRING_POINTER 24
#define RUBY_ARRAY_ITEMS 16
#define RUBY_ARRAY_POINTER 32

/* Four words of a class hold its name and, if it is a singleton, what it belongs to. */
#define RUBY_CLASS_FIELDS 128
#define RUBY_CLASS_N_FIELDS 4
/* Before 3.3 those are among its first variables: in a hash table in 3.1, and described by a shape in 3.2. */
#define RUBY_31_CLASS_EXTENSION 24
#define RUBY_31_EXTENSION_VARIABLES 8
#define RUBY_31_TABLE_START 32
struct ruby_31_table {
        __u64 start, end, entries;
};
struct ruby_31_entry {
        __u64 hash, id, value;
};
#define RUBY_32_CLASS_VARIABLES 32
#define RUBY_32_VM_SHAPES 376
struct ruby_32_shape {
        __u64 edges, id;
        __u32 n_variables, unused[2], parent;
};

/* Offsets in bytes, but for the first and the last two. */
struct ruby_layout {
        __u16 version;
        __u8 thread_context, frame_bytes, body_lines, string_bytes;
        __u8 first_line_shift, last_operator;
};

/* clang-format off */
static const struct ruby_layout ruby_layouts[] = {
        { 301, 40, 64, 120, 16, 1, 169 },
        { 302, 48, 64, 112, 24, 0, 169 },
        { 303, 48, 56, 112, 24, 0, 169 },
        { 304, 48, 56, 112, 24, 0, 170 },
        { 400, 48, 56, 112, 24, 0, 171 },
};
/* clang-format on */

/* NULL for a version that has none. */
static inline const struct ruby_layout *ruby_layout_find(__u32 version) {
        for (__u64 i = 0; i < sizeof(ruby_layouts) / sizeof(ruby_layouts[0]); i++)
                if (ruby_layouts[i].version == version)
                        return &ruby_layouts[i];
        return 0;
}

/* From 3.3 on, versions differ only in what the resolver reads. So BPF can take a Ruby that it knows nothing of for
 * that. */
static inline __u32 ruby_walk_version(__u32 version) {
        return version < INTERPRETER_VERSION(3, 3) ? version : INTERPRETER_VERSION(3, 3);
}
