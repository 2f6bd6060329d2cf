/* The addresses that DWARF entries cover. libdw finds those of a split unit only if it has opened the unit's file by
 * itself, so they are decoded here. */
#pragma once

#include "daemon/resolver/elf/die.h"
#include "daemon/resolver/elf/image.h"

typedef struct CodeRange {
        uint64_t start, end;
        Dwarf_Off offset; /* of what covers it */
} CodeRange;

typedef ARRAY(CodeRange) Ranges;

void ranges_add(Ranges *ranges, uint64_t start, uint64_t end, Dwarf_Off offset);
void ranges_sort(Ranges *ranges);
const CodeRange *ranges_find(const Ranges *ranges, uint64_t address);

/* What the entries of a split unit refer to. All zeroes stands for an ordinary unit. */
typedef struct SplitTables {
        Cursor entries, addresses, lists;
        uint64_t base;
        Dwarf_Half version;
        uint8_t word_size;
} SplitTables;

SplitTables split_tables_find(Dwarf_Die *skeleton, const Image *skeleton_sections, const Image *split_sections);

/* 0 if the entry lacks the attribute. */
uint64_t die_address(Dwarf_Die *die, unsigned name, const SplitTables *split);
void ranges_add_die(Ranges *ranges, Dwarf_Die *die, const SplitTables *split, Dwarf_Off offset);
