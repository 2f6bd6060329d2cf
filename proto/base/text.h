/* Untrusted bytes as text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Returns the length of the UTF-8 character at `text`, or 0 if it is malformed or NUL. */
size_t text_decode(const char *text, size_t size, uint32_t *ret_character);
bool text_is_valid(const char *text, size_t size);
/* How many bytes, from the first on, are printable ASCII and neither a double quote nor a backslash. */
size_t text_unquoted_length(const char *text, size_t size);
/* An allocated copy with U+FFFD for each byte that text_decode() refuses. */
char *text_repair(const char *text, size_t size);

/* Writes `text` so that a terminal only shows it: malformed bytes, control characters and the characters that reorder
 * or break lines become \xNN or \uNNNN. Cuts at a whole character to fit `size`, and returns `buffer`. */
const char *text_printable(const char *text, char *buffer, size_t size);
/* Writes the whole of that to `file`, unless it is NULL, and returns the number of characters. */
size_t text_print(const char *text, FILE *file);

/* What follows `prefix`, or NULL. */
__attribute__((nonnull)) static inline const char *text_after(const char *text, const char *prefix) {
        for (; *prefix; text++, prefix++)
                if (*text != *prefix)
                        return NULL;
        return text;
}

bool text_ends_with(const char *text, const char *suffix);
/* The number that follows the first `label`, or 0. */
uint64_t text_number_after(const char *text, const char *label);
