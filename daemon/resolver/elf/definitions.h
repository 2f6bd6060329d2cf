/* Every function that a binary's DWARF defines: what symbols do not tell, such as those that are only ever inlined. It
 * takes reading all the DWARF, so there is a limit. */
#pragma once

#include "daemon/resolver/elf/units.h"

typedef struct Definitions {
        ARRAY(Function) functions;
        ARRAY(uint32_t) inlined; /* positions in `functions`, each once */
        Table by_address;        /* of each piece of code → such a position */
        Table by_function;       /* a Function's hash → Position */
        Pool strings;

        size_t n_units_read;
        uint64_t split_bytes;
        enum {
                DEFINITIONS_READING,
                DEFINITIONS_COMPLETE,
                DEFINITIONS_TOO_MANY, /* and it is empty */
        } state;
} Definitions;

Definitions *definitions_new(void);
void definitions_free(Definitions *definitions);

/* Reads on for a slice of time, or until it must wait for split files. */
void definitions_read(Definitions *definitions, Units *units);
/* The function whose code, or a piece of it, starts here; or NULL. */
const Function *definitions_find(const Definitions *definitions, uint64_t address);
/* Whether a function has this symbol for its own, and not as an alias. */
bool definitions_have(const Definitions *definitions, const char *symbol);
