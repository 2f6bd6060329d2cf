/* The instructions by which a function returns. They are found by following its branches and its tail calls, never by
 * searching bytes, so each is the start of a real instruction. */
#pragma once

#include "daemon/resolver/elf/symbols.h"
#include "daemon/resolver/unwind/cfi.h"

typedef struct Return {
        uint64_t address;
        bool is_argument; /* a tail call of a function such as memset(), which returns its first argument */
} Return;

typedef ARRAY(Return) Returns;

/* Appends them. Returns false if it can also leave by an indirect jump, as to another file, or is too long to follow.
 */
bool returns_find(const Image *image, const Symbols *symbols, Cfi *cfi, const ElfSymbol *function, Returns *returns);
