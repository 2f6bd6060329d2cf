/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The state of a walk through an interpreter's frames, and its output. Names are copied while the frames keep them
 * alive: PHP frees a request's code within milliseconds, and the next request's takes the same addresses. */
#pragma once

#include "bpf/runtimes/perl-layout.h"
#include "bpf/runtimes/php-layout.h"
#include "bpf/runtimes/ruby-layout.h"
#include "bpf/stack-ranges.h"

#define INTERPRETER_RECENT_ITEMS 64
#define INTERPRETER_ITEM_MAX_BYTES (sizeof(struct interpreter_text) + INTERPRETER_TEXT_MAX_BYTES)

#define USER_READ(object, address) (bpf_probe_read_user(&(object), sizeof(object), (void *) (address)) == 0)

/* What a step reads lies here too: a chain of calls has only 512 bytes of stack. */
struct ruby_walk {
        struct ruby_layout layout;
        __u64 start, end; /* of its stack */
        struct ruby_frame frame;
        struct ruby_environment environment;
        struct ruby_body body;
        struct ruby_method_entry entry;
        struct ruby_definition definition;
        struct ruby_method method;
};

struct php_walk {
        struct php_layout layout;
        __u64 instruction; /* of the innermost frame, if a register holds it */
        struct php_frame frame;
};

struct perl_walk {
        __u64 statement;
        __s32 index; /* of a context, in the stack that is `next` */
        struct perl_stack stack;
        struct perl_context context;
        struct perl_code code;
        struct perl_glob glob;
        struct perl_package package;
};

/* It lies in the stage, where the verifier does not follow its values. */
struct interpreter_walk {
        struct record_interpreter header;
        __u32 start, used_bytes;      /* of the payload, in the stage's tail */
        __u64 next;                   /* what the next step reads */
        struct interpreter_frame out; /* what a step makes of it */
        __u32 last_flags;             /* of the frame before */
        union {
                struct ruby_walk ruby;
                struct php_walk php;
                struct perl_walk perl;
        };
        struct {
                __u64 address, position;
        } recent[INTERPRETER_RECENT_ITEMS];
};

_Static_assert(sizeof(struct interpreter_walk) <= STAGE_SCRATCH_BYTES, "the walk must fit in the stage");

static __always_inline struct interpreter_walk *interpreter_walk_at(__u32 stage_index) {
        return stage_scratch(stage_at(stage_index));
}

/* Room for an item at this offset in the payload; or NULL. */
static __always_inline void *interpreter_output(struct interpreter_walk *walk, __u64 offset) {
        struct stage *stage = (void *) walk - __builtin_offsetof(struct stage, scratch);

        offset += walk->start;
        OPAQUE(offset);
        if (offset > STAGE_TAIL_BYTES - INTERPRETER_ITEM_MAX_BYTES)
                return NULL;
        OPAQUE(offset); /* or the sum may be made before the check, and an old verifier finds it unbounded */
        return stage->tail + offset;
}

static __always_inline __u64 interpreter_slot(__u64 address) {
        return (address * 0x9e3779b97f4a7c15ULL >> 32) % INTERPRETER_RECENT_ITEMS;
}

/* The position of the item that this sample has for an address, or 0. */
static __always_inline __u32 interpreter_recall(const struct interpreter_walk *walk, __u64 address) {
        __u64 slot = interpreter_slot(address);

        return walk->recent[slot].address == address ? walk->recent[slot].position : 0;
}

/* Keeps the item that has just been written at the end. Returns its position. */
static __always_inline __u32 interpreter_keep(struct interpreter_walk *walk, __u64 address, __u32 size_bytes) {
        __u64 slot = interpreter_slot(address);

        walk->recent[slot].address = address;
        walk->recent[slot].position = walk->used_bytes / 8;
        walk->used_bytes += (size_bytes + 7) & ~7U;
        return walk->recent[slot].position;
}

/* Returns the position of a string that ends with a NUL. An address in the first page is a field of a null pointer. */
__noinline __u32 interpreter_copy_text(__u32 stage_index, __u64 address) {
        struct interpreter_walk *walk = interpreter_walk_at(stage_index);
        struct interpreter_text *text = walk ? interpreter_output(walk, walk->used_bytes) : NULL;

        if (!text || address < PAGE_BYTES)
                return 0;

        __u32 position = interpreter_recall(walk, address);
        if (position)
                return position;

        long size = bpf_probe_read_user_str(text->bytes, INTERPRETER_TEXT_MAX_BYTES, (void *) address);
        text->address = address;
        return interpreter_keep(walk, address, sizeof(*text) + (size > 0 ? size : 1));
}
