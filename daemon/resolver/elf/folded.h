/* Functions that a linker or a compiler has given one copy of their code, as they came out the same. Symbols do not
 * tell these from the aliases of one function, so the usual kinds of alias are ruled out. */
#pragma once

#include "daemon/resolver/elf/definitions.h"
#include "daemon/resolver/elf/symbols.h"

typedef ARRAY(ElfSymbol) ElfSymbols;

/* Whether the file was made by a linker that is able to fold. */
bool image_may_fold(const Image *image);

/* The functions that start at the address, by name, if they are several; else none. `definitions` may be NULL. */
ElfSymbols folded_list(const Symbols *symbols, uint64_t address, bool may_fold, Definitions *definitions);

/* Whether a function that DWARF calls this may be the symbol. */
bool symbol_is_called(const ElfSymbol *symbol, const char *name);
