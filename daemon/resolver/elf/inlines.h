/* Inlined functions, files, lines and calls at an address, from DWARF. */
#pragma once

#include "daemon/resolver/elf/naming.h"
#include "daemon/resolver/elf/unit.h"

/* Returns how many frames it filled, innermost first. */
size_t inlines_find(Unit *unit, uint64_t address, bool with_lines, NamedFrame ret_frames[NAME_FRAMES_MAX]);
/* The name of the function that the call which returns here was written to call, or NULL. */
const char *inlines_find_callee(Unit *unit, uint64_t return_address);
