/* Reads V8's objects. An object is a tagged pointer, and may have moved or died since that was read: so whatever is
 * reached through one is checked for its type. */
#pragma once

#include "daemon/resolver/runtimes/process.h"
#include "daemon/resolver/runtimes/v8/layout.h"

#define V8_NO_TYPE UINT32_MAX

static inline const V8Layout *v8_layout(const Process *process) {
        return process->file->state;
}

static inline uint64_t v8_field(Process *process, uint64_t object, uint64_t offset) {
        return process_word(process, object - V8_TAG + offset);
}

static inline uint32_t v8_field32(Process *process, uint64_t object, uint64_t offset) {
        return (uint32_t) process_unsigned(process, object - V8_TAG + offset, 4);
}

static inline int32_t v8_small_integer(Process *process, uint64_t object, uint64_t offset) {
        return (int32_t) v8_field32(process, object, offset + 4);
}

uint32_t v8_type(Process *process, uint64_t object);
/* Of any kind of array of words, with a weak reference made strong. 0 past its end. */
uint64_t v8_element(Process *process, uint64_t array, uint64_t index);
/* Of an array whose bytes start at `offset`, or with v8_bytes() of a plain one. */
Cursor v8_bytes_at(Process *process, uint64_t array, uint64_t offset, Bytes *buffer);
Cursor v8_bytes(Process *process, uint64_t array, Bytes *buffer);

/* Is given a string's characters, a run at a time. Each has `width` bytes. */
typedef void V8StringSink(Cursor characters, unsigned width, Bytes *output);

/* Reads up to `limit` characters from `start` on. */
bool v8_string_read(Process *process, uint64_t string, uint32_t start, uint32_t limit, V8StringSink *sink,
                    Bytes *output);
/* Allocated UTF-8, which is "" if the object is no string. NULL if it cannot be read. */
char *v8_string_copy_part(Process *process, uint64_t string, uint32_t start, uint32_t limit);

static inline char *v8_string_copy(Process *process, uint64_t string) {
        return v8_string_copy_part(process, string, 0, NAME_MAX_BYTES);
}
