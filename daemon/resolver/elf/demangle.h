/* A linker's name as the programmer wrote it: demangled, and without parameters, version, hash, or the marks that
 * compilers put on the pieces and copies of a function. */
#pragma once

#include "daemon/channel/messages.h"

/* Returns `ret_name`, which is cut if need be. */
const char *demangle(const char *symbol, char ret_name[NAME_MAX_BYTES]);
