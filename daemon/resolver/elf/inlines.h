/* Inlined functions, files and lines, from DWARF. A unit is read only once an address in it is asked for. */
#pragma once

#include "daemon/resolver/elf/image.h"
#include "daemon/resolver/elf/naming.h"

typedef struct Inlines Inlines;

/* `supplement` may be NULL. Neither image need outlive it. */
Inlines *inlines_new(const Image *image, const Image *supplement, bool with_lines);
void inlines_free(Inlines *inlines);
bool inlines_have_lines(const Inlines *inlines);
void inlines_drop_pages(const Inlines *inlines);

/* Returns how many frames it filled, innermost first. -EAGAIN asks for another call, after a slice of a long search. */
int inlines_find(Inlines *inlines, uint64_t address, NamedFrame ret_frames[NAME_FRAMES_MAX]);
