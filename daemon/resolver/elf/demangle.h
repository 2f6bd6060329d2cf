/* A linker's name as the programmer wrote it: demangled, and without parameters, version, hash, or the marks that
 * compilers put on the pieces and copies of a function. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "daemon/channel/messages.h"

typedef enum Mangling {
        MANGLING_NONE,
        MANGLING_TYPED,  /* it tells the function's types */
        MANGLING_HASHED, /* a hash or a serial number stands for them */
} Mangling;

Mangling symbol_mangling(const char *symbol);
/* Without its version and the compiler's marks. */
size_t symbol_bare_length(const char *symbol);
/* Equal for symbols that demangle to one name, and far cheaper to find than that name. */
uint32_t symbol_family(const char *symbol);

/* Returns `ret_name`, which is cut if need be. */
const char *demangle(const char *symbol, char ret_name[NAME_MAX_BYTES]);
/* Allocated, and not cut. */
char *demangle_whole(const char *symbol, bool with_parameters);
