/* The stubs through which a file calls into others. They have no symbols: each is known by the slot that it jumps
 * through, and the relocation that fills this. */
#pragma once

#include "daemon/resolver/elf/symbols.h"

bool plt_section_at(const Image *image, uint64_t address, GElf_Shdr *ret_section);
/* The name of the function that is called, or NULL. */
const char *plt_find(const Image *image, const Symbols *symbols, const GElf_Shdr *plt, uint64_t address,
                     Extent *ret_entry);
