/* Where `heap` puts its probes in a file: on the first instruction of each allocator, and on those that return from it.
 */
#pragma once

#include "daemon/channel/allocators.h"
#include "daemon/resolver/elf/image.h"

void allocators_find(const Image *image, AllocatorSites *ret_sites);
/* The program, when it is run with ALLOCATORS_OPTION. */
int allocators_main(void);
