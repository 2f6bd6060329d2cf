/* Which class a method belongs to. V8 keeps no record of that, so it is found in the source. */
#pragma once

#include <stdint.h>

#include "proto/base/array.h"

typedef struct V8ClassSpan {
        uint32_t start; /* it ends where the next starts */
        uint32_t name;  /* an offset in `names`; 0 outside the body of a class, and within brackets there */
} V8ClassSpan;

typedef struct V8Classes {
        ARRAY(V8ClassSpan) spans;
        Bytes names;
} V8Classes;

/* The source has a byte for each character, and a NUL at its end. If its brackets do not match, it has been misread,
 * and no class is found. */
void v8_classes_init(V8Classes *classes, const char *source);
void v8_classes_deinit(V8Classes *classes);
/* The class of the function that starts at this position, or "". */
const char *v8_classes_find(const V8Classes *classes, uint32_t position);
