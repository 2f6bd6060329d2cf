#include "proto/base/text.h"

#include <stdio.h>
#include <string.h>

#include "proto/base/array.h"
#include "proto/base/memory.h"

size_t text_decode(const char *text, size_t size, uint32_t *ret_character) {
        static const uint32_t shortest[] = { 0, 1, 0x80, 0x800, 0x10000 };
        uint32_t c = size > 0 ? (uint8_t) text[0] : 0;
        size_t length = c < 0x80 ? 1 : c < 0xc0 ? 0 : c < 0xe0 ? 2 : c < 0xf0 ? 3 : c < 0xf8 ? 4 : 0;

        *ret_character = 0;
        if (length == 0 || length > size)
                return 0;
        if (length > 1)
                c &= 0xffu >> (length + 1);
        for (size_t i = 1; i < length; i++) {
                if ((text[i] & 0xc0) != 0x80)
                        return 0;
                c = c << 6 | (text[i] & 0x3f);
        }
        if (c < shortest[length] || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
                return 0;
        *ret_character = c;
        return length;
}

/* Nearly all text is printable ASCII, which needs no decoding, and is tested eight bytes at a time. A byte that is less
 * than what is taken from it borrows its top bit; one above '~' has that bit, or carries into it. */
#define EACH(byte) (UINT64_MAX / 0xff * (byte))

static inline bool word_is_plain(uint64_t word, bool stops_at_quotes) {
        uint64_t flags = (word - EACH(' ')) | word | (word + EACH(1));

        if (stops_at_quotes)
                flags |= ((word ^ EACH('"')) - EACH(1)) | ((word ^ EACH('\\')) - EACH(1));
        return !(flags & EACH(0x80));
}

static inline uint64_t word_at(const char *text) {
        uint64_t word;

        memcpy(&word, text, sizeof(word));
        return word;
}

static inline size_t plain_length(const char *text, size_t size, bool stops_at_quotes) {
        size_t n = 0;

        while (n + 8 <= size && word_is_plain(word_at(text + n), stops_at_quotes))
                n += 8;
        if (n > 0 && n + 8 > size && word_is_plain(word_at(text + size - 8), stops_at_quotes))
                return size;
        while (n < size && word_is_plain(EACH((uint8_t) text[n]), stops_at_quotes))
                n++;
        return n;
}

size_t text_unquoted_length(const char *text, size_t size) {
        return plain_length(text, size, true);
}

bool text_is_valid(const char *text, size_t size) {
        uint32_t c;

        for (size_t i = plain_length(text, size, false), length; i < size; i += length) {
                length = text_decode(text + i, size - i, &c);
                if (length == 0)
                        return false;
        }
        return true;
}

char *text_repair(const char *text, size_t size) {
        Bytes repaired = {};
        uint32_t c;

        if (text_is_valid(text, size))
                return memory_copy(text, size);
        for (size_t i = 0, length; i < size; i += length ?: 1) {
                length = text_decode(text + i, size - i, &c);
                array_append(&repaired, length ? text + i : "\xef\xbf\xbd", length ?: 3);
        }
        array_push(&repaired, '\0');
        return repaired.items;
}

static bool character_steers(uint32_t c) {
        return (c >= 0x80 && c < 0xa0) || c == 0x061c || c == 0x200e || c == 0x200f || (c >= 0x2028 && c <= 0x202e) ||
               (c >= 0x2066 && c <= 0x2069);
}

const char *text_printable(const char *text, char *buffer, size_t size) {
        size_t used = plain_length(text, strnlen(text, size - 1), false);

        memcpy(buffer, text, used);
        text += used;
        for (size_t left = strlen(text), length; left > 0; text += length, left -= length) {
                const char *piece = text;
                char escape[16];
                uint32_t c;
                size_t n;

                n = length = text_decode(text, left, &c);
                if (c < 0x20 || c == 0x7f) {
                        n = (size_t) snprintf(escape, sizeof(escape), "\\x%02x", (uint8_t) text[0]);
                        piece = escape;
                        length = 1;
                } else if (character_steers(c)) {
                        n = (size_t) snprintf(escape, sizeof(escape), "\\u%04x", c);
                        piece = escape;
                }
                if (used + n >= size)
                        break;
                memcpy(buffer + used, piece, n);
                used += n;
        }
        buffer[used] = 0;
        return buffer;
}

size_t text_print(const char *text, FILE *file) {
        size_t length = strlen(text);

        if (plain_length(text, length, false) == length) {
                if (file)
                        fwrite_unlocked(text, 1, length, file);
                return length;
        }

        size_t size = 4 * length + 1, n = 0; /* an escape is at most four times as long as its bytes */
        char *printable = memory_resize(NULL, size, 1);

        text_printable(text, printable, size);
        if (file)
                fputs(printable, file);
        for (const char *c = printable; *c; c++)
                n += (*c & 0xc0) != 0x80;
        free(printable);
        return n;
}

bool text_ends_with(const char *text, const char *suffix) {
        size_t n = strlen(text), n_suffix = strlen(suffix);

        return n >= n_suffix && strcmp(text + n - n_suffix, suffix) == 0;
}

uint64_t text_number_after(const char *text, const char *label) {
        const char *found = strstr(text, label);

        return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}
