/* How an ELF file points to those that hold what was stripped from it, and the proof that a file is the one meant. */
#pragma once

#include "daemon/resolver/elf/image.h"

/* By build ID and .gnu_debuglink. */
Link debug_file_link(const Image *image);
bool debug_file_matches(const Image *image, const Image *debug);

/* By .gnu_debugaltlink or .debug_sup, as dwz writes them. */
Link supplement_link(const Image *image);
bool supplement_matches(const Image *image, const Image *supplement);

/* MiniDebugInfo: a small ELF file of symbols, compressed into .gnu_debugdata. NULL if there is none. */
Image *debug_file_unpack_embedded(const Image *image);
