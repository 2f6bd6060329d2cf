/* The functions of one DWARF unit. */
#pragma once

#include "daemon/resolver/elf/function.h"
#include "daemon/resolver/elf/ranges.h"
#include "daemon/resolver/elf/sections.h"
#include "daemon/resolver/elf/split-files.h"
#include "proto/base/pool.h"

/* Where a binary's DWARF is. */
typedef struct UnitSources {
        Sections *sections, *supplement;
        SplitFiles *split_files;
} UnitSources;

typedef struct Unit {
        const UnitSources *sources;
        Dwarf_Die root;  /* in the binary's own DWARF, so it has the lines */
        Sections *split; /* NULL unless that is only a skeleton */
        SplitTables tables;
        Ranges functions;
        ARRAY(Dwarf_Off) definitions; /* of functions, with or without code */
        Table parents;                /* by offset: of the functions that lack a mangled name, and of their scopes */
        Table paths;                  /* a line table and a file's index in it → its path in `strings` */
        Pool strings;
} Unit;

/* Whether the rest of the unit is to be had, as split_files_find() tells it; 1 if it is not split. */
int unit_find_split(const UnitSources *sources, Dwarf_Die *root, const Image **ret_image, uint64_t *ret_id);
/* Fails only with -EAGAIN, while its split file is awaited. */
int unit_new(const UnitSources *sources, Dwarf_Die *root, Unit **ret_unit);
void unit_free(Unit *unit);
DEFINE_CLEANUP(Unit *, unit_free)

bool unit_die(const Unit *unit, Dwarf_Off offset, Dwarf_Die *ret_die);
bool unit_find_function(const Unit *unit, uint64_t address, Dwarf_Die *ret_function);
/* Of a function or an inlined call. The symbol is NULL if it has no name. The strings last as long as the unit. */
Function unit_describe(Unit *unit, Dwarf_Die *die);
