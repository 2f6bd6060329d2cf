/* A source file. V8 counts positions in characters, and works out lines only when it is asked; so the source is read.
 */
#pragma once

#include "daemon/resolver/runtimes/v8/classes.h"
#include "daemon/resolver/runtimes/v8/heap.h"

typedef struct V8Script {
        char *file;
        uint64_t known_ns; /* since when it is known to exist */
        int32_t first_line;
        ARRAY(uint32_t) line_starts; /* none if the source is too large, or out of reach */
        V8Classes classes;
} V8Script;

/* NULL if it cannot be read. */
V8Script *v8_script_read(Process *process, uint64_t object);
void v8_script_free(V8Script *script);
bool v8_script_has_word_near(Process *process, uint64_t object, const char *word, uint32_t position);
/* 0 if it is not known. */
uint32_t v8_script_line(const V8Script *script, int32_t position);
