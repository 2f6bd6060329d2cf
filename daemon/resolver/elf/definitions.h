/* Every function that a binary's DWARF defines: what symbols do not tell, such as those that are only ever inlined. It
 * takes going through all the DWARF, so there is a limit. Of a unit in C that yields only the names, and the rest is
 * read when one of them is asked about. */
#pragma once

#include "daemon/resolver/elf/symbols.h"
#include "daemon/resolver/elf/units.h"

typedef struct Mention {
        uint32_t family; /* of a function's name */
        uint32_t unit;   /* a position in `unread` */
} Mention;

typedef struct Definitions {
        ARRAY(Function) functions;
        ARRAY(uint32_t) inlined; /* positions in `functions`, each once */
        Table by_address;        /* of each piece of code → such a position */
        Table by_function;       /* a Function's hash → Position */
        Pool strings;

        Units *units;            /* its owner keeps this up to date */
        ARRAY(Dwarf_Off) unread; /* the roots of units, or 0 once they are read */
        ARRAY(Mention) mentions; /* by family */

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
void definitions_read(Definitions *definitions);
/* Makes sure that it has every function of this family, as symbol_family() gives it. */
void definitions_read_family(Definitions *definitions, uint32_t family);
/* The function whose code, or a piece of it, starts at the symbol; or NULL. It holds until the next call. */
const Function *definitions_find(Definitions *definitions, const ElfSymbol *symbol);
/* Whether a function has this symbol for its own, and not as an alias. */
bool definitions_have(Definitions *definitions, const char *symbol);
