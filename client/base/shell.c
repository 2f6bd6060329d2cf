#include "client/base/shell.h"

#include "proto/base/array.h"
#include "proto/base/memory.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@"

char *shell_quote(const char *text) {
        Bytes quoted = {};

        if (*text && !text[strspn(text, PLAIN_CHARACTERS)])
                return string_copy(text);

        array_push(&quoted, '\'');
        for (; *text; text++)
                if (*text == '\'')
                        array_append(&quoted, "'\\''", 4);
                else
                        array_push(&quoted, *text);
        array_append(&quoted, "'", 2);
        return quoted.items;
}
