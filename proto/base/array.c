#include "proto/base/array.h"

#include "proto/base/macro.h"
#include "proto/base/memory.h"

void *array_grow(void *items, size_t *allocated, size_t wanted, size_t item_size) {
        *allocated = MAX(wanted, *allocated + *allocated / 2 + 4);
        return memory_resize(items, *allocated, item_size);
}
