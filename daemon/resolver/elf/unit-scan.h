/* The names of a unit's functions, read straight from its bytes. Through libdw that takes eight times as long, which
 * counts for the C library: every process maps it, and it has 2,000 units of which a profile needs a few. */
#pragma once

#include "daemon/channel/cursor.h"
#include "proto/base/array.h"

typedef struct UnitBytes {
        Cursor entries, abbreviations, strings; /* the whole sections */
} UnitBytes;

typedef ARRAY(const char *) FunctionNames;

/* Adds the names of the functions that the unit with this header defines, inlined ones too. Returns false unless it is
 * plain C as GCC writes it, which refers to no other unit, or assembly, which has none to add. */
bool unit_scan(const UnitBytes *bytes, uint64_t header_offset, FunctionNames *names);
