/* Call-frame information: .eh_frame, with or without its header, and .debug_frame. libdw works out the rules. Where
 * each function starts and ends is read here, as libdw does not tell. */
#pragma once

#include "daemon/resolver/elf/image.h"
#include "daemon/resolver/unwind/rule.h"

typedef struct Cfi Cfi;

/* The images must outlive it; `debug` may be NULL. */
Cfi *cfi_new(const Image *image, const Image *debug);
void cfi_free(Cfi *cfi);

/* A rule's expressions live as long as it does. */
bool cfi_find_rule(Cfi *cfi, uint64_t address, Rule *rule);
/* The last function that starts at or before the address, whether or not it reaches that far. */
bool cfi_find_function(Cfi *cfi, uint64_t address, Extent *ret_function);
/* Likewise, but as a rule without reading an entry. */
bool cfi_starts_function(Cfi *cfi, uint64_t address);
