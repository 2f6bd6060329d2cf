/* A libdw handle on only those DWARF sections that a job needs. Given a whole file, libdw would inflate all that are
 * compressed, however large, and look for other files by itself. So it is given a small ELF file, made in memory. */
#pragma once

#include <elfutils/libdw.h>

#include "daemon/resolver/elf/image.h"

/* A file whose compressed sections come to more is read as if it had no DWARF. */
#define SECTIONS_INFLATED_MAX_BYTES (48 * MIB)

typedef enum SectionsFor {
        SECTIONS_FRAMES = 1 << 0,
        SECTIONS_INLINES = 1 << 1,
        SECTIONS_LINES = 1 << 2,
} SectionsFor;

typedef struct Sections {
        Image *image;
        Dwarf *dwarf;
        Dwarf_Die split_root;
} Sections;

/* `name` is as ".debug_info", and also finds ".zdebug_info". */
bool sections_exist(const Image *image, const char *name);

/* NULL if they are missing, damaged or too large. The image need not outlive them. */
Sections *sections_new(const Image *image, unsigned purposes);
/* Those of one unit of a .dwo or .dwp file, under the names that ordinary ones have. NULL if it lacks the unit. */
Sections *sections_new_split(const Image *image, uint64_t unit_id);
/* Gives them a new handle, which has read nothing. They may be NULL. */
void sections_reopen(Sections *sections);
void sections_free(Sections *sections);
DEFINE_CLEANUP(Sections *, sections_free)
