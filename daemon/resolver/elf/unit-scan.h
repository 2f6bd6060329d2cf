/* The names of a unit's functions, read straight from its bytes. Through libdw that takes over five times as long,
 * which counts for the C library: every process maps it, and it has 2,000 units of which a profile needs a few. */
#pragma once

#include "daemon/resolver/elf/image.h"
#include "proto/base/array.h"

typedef struct UnitBytes {
        Cursor entries, abbreviations, strings; /* the whole sections */
} UnitBytes;

typedef ARRAY(const char *) FunctionNames;

UnitBytes unit_bytes_find(const Image *image);

/* Adds the names of the functions that the unit with this header defines, inlined ones too. Returns false unless it is
 * plain C as GCC writes it, which refers to no other unit, or assembly, which has none to add. */
bool unit_scan(const UnitBytes *bytes, uint64_t header_offset, FunctionNames *names);
