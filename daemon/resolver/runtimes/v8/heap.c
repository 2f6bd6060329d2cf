#include "daemon/resolver/runtimes/v8/heap.h"

#include "daemon/resolver/runtimes/frames.h"
#include "proto/base/memory.h"

#define MAP_TYPE 12
#define ARRAY_LENGTH 8
#define ARRAY_DATA 16
#define WEAK_TAG 2

#define STRING_LENGTH 12
#define STRING_FIRST 16
#define STRING_SECOND 24
#define STRING_PARTS_MAX 256

/* The bits of a string's type. */
enum {
        STRING_SEQUENTIAL,
        STRING_CONCATENATED,
        STRING_EXTERNAL,
        STRING_SLICED,
        STRING_THIN = 5,
        STRING_FORM = 7,
        STRING_ONE_BYTE = 8,
        STRING_UNCACHED = 16, /* external, and only a call would tell where */
        STRING_TYPES_END = 128,
};

typedef struct StringPart {
        uint64_t string;
        uint32_t start, length;
} StringPart;

uint32_t v8_type(Process *process, uint64_t object) {
        uint64_t map = v8_is_object(object) ? v8_field(process, object, 0) : 0;
        uint16_t type;

        return v8_is_object(map) && process_read(process, map - V8_TAG + MAP_TYPE, &type, sizeof(type)) ? type
                                                                                                        : V8_NO_TYPE;
}

uint64_t v8_element(Process *process, uint64_t array, uint64_t index) {
        if (!v8_is_object(array) || index >= (uint32_t) v8_small_integer(process, array, ARRAY_LENGTH))
                return 0;
        return v8_field(process, array, ARRAY_DATA + 8 * index) & ~(uint64_t) WEAK_TAG;
}

Cursor v8_bytes_at(Process *process, uint64_t array, uint64_t offset, Bytes *buffer) {
        uint64_t length = v8_type(process, array) != V8_NO_TYPE ? v8_field(process, array, ARRAY_LENGTH) : V8_TAG;

        return (uint32_t) length == 0 ? process_bytes(process, array - V8_TAG + offset, length >> 32, buffer)
                                      : CURSOR_FAILED;
}

Cursor v8_bytes(Process *process, uint64_t array, Bytes *buffer) {
        return v8_bytes_at(process, array, ARRAY_DATA, buffer);
}

static bool part_read_flat(Process *process, StringPart part, uint32_t type, V8StringSink *sink, Bytes *output) {
        _cleanup_(array_cleanup) Bytes buffer = {};
        const uint64_t run_bytes = 64 * KIB;
        unsigned width = type & STRING_ONE_BYTE ? 1 : 2;
        uint64_t address = (type & STRING_FORM) == STRING_EXTERNAL ? v8_field(process, part.string, STRING_SECOND)
                                                                   : part.string - V8_TAG + STRING_FIRST;

        address += (uint64_t) part.start * width;
        for (uint64_t left = (uint64_t) part.length * width; left > 0; left -= buffer.n, address += buffer.n) {
                Cursor characters = process_bytes(process, address, MIN(left, run_bytes), &buffer);

                if (characters.failed)
                        return false;
                sink(characters, width, output);
        }
        return true;
}

/* A string may be a tree of others. */
bool v8_string_read(Process *process, uint64_t string, uint32_t start, uint32_t limit, V8StringSink *sink,
                    Bytes *output) {
        StringPart pending[STRING_PARTS_MAX + 1];
        size_t n_pending = 1;

        pending[0] = (StringPart){ string, start, MIN(v8_field32(process, string, STRING_LENGTH) - start, limit) };
        for (size_t i = 0; i < STRING_PARTS_MAX && n_pending > 0; i++) {
                StringPart part = pending[--n_pending];
                uint32_t type = v8_type(process, part.string), form = type & STRING_FORM;

                process->failed |= type == V8_NO_TYPE; /* it is being moved */
                if (type >= STRING_TYPES_END || type & STRING_UNCACHED ||
                    (uint64_t) part.start + part.length > v8_field32(process, part.string, STRING_LENGTH))
                        return false;
                if (form == STRING_SEQUENTIAL || form == STRING_EXTERNAL) {
                        if (!part_read_flat(process, part, type, sink, output))
                                return false;
                        continue;
                }

                StringPart first = { v8_field(process, part.string, STRING_FIRST), part.start, part.length };
                if (form == STRING_SLICED)
                        first.start += (uint32_t) v8_small_integer(process, part.string, STRING_SECOND);
                if (form == STRING_CONCATENATED) {
                        uint32_t split = v8_field32(process, first.string, STRING_LENGTH);

                        first.start = MIN(part.start, split);
                        first.length = MIN(part.length, split - first.start);
                        if (first.length < part.length)
                                pending[n_pending++] =
                                        (StringPart){ v8_field(process, part.string, STRING_SECOND),
                                                      part.start - first.start, part.length - first.length };
                }
                pending[n_pending++] = first;
        }
        return n_pending == 0;
}

static void utf8_append(Cursor characters, unsigned width, Bytes *text) {
        while (characters.left >= width) {
                uint32_t unit = cursor_unsigned(&characters, width), next = cursor_peek(characters, 0, width);

                if (unit >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10) {
                        unit = 0x10000 + ((unit & 0x3ff) << 10 | (next & 0x3ff));
                        cursor_skip(&characters, width);
                }
                text_append_character(text, unit);
        }
}

char *v8_string_copy_part(Process *process, uint64_t string, uint32_t start, uint32_t limit) {
        _cleanup_(array_cleanup) Bytes text = {};
        uint32_t type = v8_type(process, string);

        if (!v8_is_object(string) || (type >= STRING_TYPES_END && type != V8_NO_TYPE))
                return string_copy("");
        return v8_string_read(process, string, start, limit, utf8_append, &text) ? memory_copy(text.items ?: "", text.n)
                                                                                 : NULL;
}
