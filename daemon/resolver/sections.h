/* A libdw handle on only those DWARF sections that a job needs. Left to itself, libdw inflates all that are compressed,
 * however large. */
#pragma once

#include <elfutils/libdw.h>

#include "daemon/resolver/image.h"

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
        ARRAY(void *) buffers;
} Sections;

/* `name` is what follows ".debug_". */
bool sections_exist(const Image *image, const char *name);

/* NULL if they are missing, damaged or too large. */
Sections *sections_new(const Image *image, unsigned purposes);
void sections_free(Sections *sections);
DEFINE_CLEANUP(Sections *, sections_free)

Cursor sections_bytes(const Sections *sections, const char *name);
