/* The files that a DWARF line table lists. libdw gives them only after it has decoded, and kept, the whole table. */
#pragma once

#include "daemon/resolver/elf/image.h"

/* The allocated path of a file of the table at `offset`, without "." and "..", or NULL. `folder` is the compiler's. */
char *line_header_path(const Image *image, uint64_t offset, uint64_t index, const char *folder);
