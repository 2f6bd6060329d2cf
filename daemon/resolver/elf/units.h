/* A binary's DWARF. A unit is read only once it is asked for. */
#pragma once

#include "daemon/resolver/elf/unit.h"

/* A long search gives way to other work after this. */
#define SLICE_NS (50 * NS_PER_MSEC)

typedef struct Units Units;

/* `supplement` may be NULL. Of the three, only `split_files` must outlive it. */
Units *units_new(const Image *image, const Image *supplement, SplitFiles *split_files);
void units_free(Units *units);
/* Frees what libdw keeps of every unit that it has read, but not the inflated sections. */
void units_forget(Units *units);
void units_drop_pages(const Units *units);

const UnitSources *units_sources(const Units *units);

/* These return 1, 0 if there is no such unit, or -EAGAIN to be called again: after a slice of a long search, or once a
 * split file has come. */
int units_find(Units *units, uint64_t address, Unit **ret_unit);
int units_root(Units *units, size_t index, Dwarf_Die *ret_root);
