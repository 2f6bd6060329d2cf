#include "proto/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/log.h"

void memory_exhausted(void) {
        log_error("out of memory");
        abort();
}

void *memory_zeroed(size_t n, size_t size) {
        void *memory = calloc(n ?: 1, size ?: 1);

        if (!memory)
                memory_exhausted();
        return memory;
}

void *memory_resize(void *memory, size_t n, size_t size) {
        memory = reallocarray(memory, n ?: 1, size ?: 1);
        if (!memory)
                memory_exhausted();
        return memory;
}

void *memory_copy(const void *memory, size_t size) {
        char *copy = memory_resize(NULL, size + 1, 1);

        if (size > 0)
                memcpy(copy, memory, size);
        copy[size] = 0;
        return copy;
}

char *string_copy(const char *text) {
        return memory_copy(text, strlen(text));
}

char *string_vformat(const char *format, va_list arguments) {
        char *text;

        if (vasprintf(&text, format, arguments) < 0)
                memory_exhausted();
        return text;
}

char *string_format(const char *format, ...) {
        return string_format_arguments(format);
}
