/* Qualified names. A function's is its name, and as much as it takes to tell it from every other function of the binary
 * that has this name: its parameters, its file, its line, and at last a hash. */
#pragma once

#include "daemon/resolver/elf/definitions.h"
#include "daemon/resolver/elf/symbols.h"

typedef struct Namesakes Namesakes;

/* Both must outlive it. `definitions` may be NULL. */
Namesakes *namesakes_new(const Symbols *symbols, Definitions *definitions);
void namesakes_free(Namesakes *namesakes);

/* These return a name that fits NAME_MAX_BYTES and lasts as long as `namesakes`; or NULL to be called again, after a
 * slice of long work. */
const char *namesakes_qualify_symbol(Namesakes *namesakes, const ElfSymbol *symbol);
const char *namesakes_qualify_inlined(Namesakes *namesakes, const Function *described);
