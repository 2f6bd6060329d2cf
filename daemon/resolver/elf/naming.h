/* What one place is called. */
#pragma once

#include <stdbool.h>

#include "daemon/channel/messages.h"
#include "daemon/resolver/elf/function.h"

/* The strings are borrowed, and may be NULL. Names are as the file has them, mangled. */
typedef struct NamedFrame {
        const char *name;
        const char *qualified; /* as it is to be shown, if that is not `name` */
        const char *directory; /* for a relative `file` */
        const char *file;
        uint32_t line, start_line;
        Function function; /* as DWARF describes it */
} NamedFrame;

typedef struct Naming {
        NameAnswer answer;
        NamedFrame frames[NAME_FRAMES_MAX]; /* innermost first; the last is the function that holds the others */
        const char *suffix;                 /* for the last one's name */
        bool is_verbatim;                   /* the last one's name is not a linker's */
        bool has_inlines;                   /* a runtime has given all the frames, so DWARF is not needed */
        char *buffer;                       /* of NAME_MAX_BYTES, for a name that is not in memory */
} Naming;
