/* Reads foreign bytes, which are little-endian, without ever leaving them. A read past the end gives 0 and marks the
 * cursor as failed, so a parser checks once, after a run of reads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "proto/base/macro.h"

#define CURSOR_STRING_MAX_BYTES MIB

typedef struct Cursor {
        const uint8_t *bytes;
        size_t left;
        bool failed;
} Cursor;

#define CURSOR_FAILED ((Cursor){ .failed = true })

static inline Cursor cursor_make(const void *bytes, size_t size) {
        return bytes ? (Cursor){ .bytes = bytes, .left = size } : CURSOR_FAILED;
}

/* What lies `offset` bytes further on. */
static inline Cursor cursor_at(Cursor cursor, uint64_t offset) {
        if (cursor.failed || offset > cursor.left)
                return CURSOR_FAILED;
        return cursor_make(cursor.bytes + offset, cursor.left - offset);
}

static inline Cursor cursor_slice(Cursor cursor, uint64_t offset, uint64_t size) {
        cursor = cursor_at(cursor, offset);
        return size <= cursor.left ? cursor_make(cursor.bytes, size) : CURSOR_FAILED;
}

static inline void cursor_skip(Cursor *cursor, uint64_t size) {
        if (cursor->bytes && size <= cursor->left) {
                cursor->bytes += size;
                cursor->left -= size;
        } else
                *cursor = CURSOR_FAILED;
}

/* Of 1 to 8 bytes. */
static inline uint64_t cursor_unsigned(Cursor *cursor, size_t size) {
        uint64_t value = 0;

        if (cursor->bytes && size <= cursor->left)
                memcpy(&value, cursor->bytes, size);
        cursor_skip(cursor, size);
        return value;
}

static inline int64_t sign_extend(uint64_t value, unsigned bits) {
        uint64_t sign = UINT64_C(1) << (bits - 1);

        return (int64_t) (((value & (sign | (sign - 1))) ^ sign) - sign);
}

static inline int64_t cursor_signed(Cursor *cursor, size_t size) {
        return sign_extend(cursor_unsigned(cursor, size), 8 * size);
}

static inline uint64_t cursor_peek(Cursor cursor, uint64_t offset, size_t size) {
        cursor_skip(&cursor, offset);
        return cursor_unsigned(&cursor, size);
}

static inline bool cursor_copy(Cursor cursor, void *ret_bytes, size_t size) {
        if (!cursor.bytes || cursor.left < size)
                return false;
        memcpy(ret_bytes, cursor.bytes, size);
        return true;
}

/* Unsigned LEB128. */
static inline uint64_t cursor_varint(Cursor *cursor) {
        uint64_t value = 0;

        for (unsigned shift = 0; shift < 64; shift += 7) {
                uint64_t byte = cursor_unsigned(cursor, 1);

                value |= (byte & 0x7f) << shift;
                if (byte < 0x80)
                        return value;
        }
        *cursor = CURSOR_FAILED;
        return 0;
}

/* NULL if it does not end within the bytes. */
static inline const char *cursor_string(Cursor *cursor) {
        const uint8_t *start = cursor->bytes,
                      *end = start ? memchr(start, 0, MIN(cursor->left, CURSOR_STRING_MAX_BYTES)) : NULL;

        *cursor = end ? cursor_at(*cursor, (size_t) (end - start) + 1) : CURSOR_FAILED;
        return end ? (const char *) start : NULL;
}

static inline const char *cursor_string_at(Cursor cursor, uint64_t offset) {
        cursor_skip(&cursor, offset);
        return cursor_string(&cursor);
}

static inline bool cursor_starts_with(Cursor cursor, const void *bytes, size_t size) {
        return cursor.bytes && size <= cursor.left && memcmp(cursor.bytes, bytes, size) == 0;
}
