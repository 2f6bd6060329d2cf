/* For programs that compare a layout with a runtime's headers. Each line has a name, our number, and theirs. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#define SHOW(ours, theirs) printf("%s: %zu %zu\n", #ours, (size_t) (ours), (size_t) (theirs))
#define SHOW_FIELD(our_struct, our_field, their_type, their_field) \
        SHOW(offsetof(struct our_struct, our_field), offsetof(their_type, their_field))
