/* One copy of each distinct thing: of a text in a pool, or of an item in an array that a table indexes. */
#pragma once

#include "proto/base/pool.h"

static inline uint32_t pool_add_text(Pool *pool, const char *text) {
        return pool_add(pool, text, strlen(text));
}

/* The pool's own copy. */
static inline const char *pool_intern(Pool *pool, const char *text) {
        return pool_get(pool, pool_add_text(pool, text));
}

/* A pointer to the item with this key. If there is none, the last argument is pushed. `positions` maps a key to a
 * uint32_t, which is the item's position + 1. */
#define array_find_or_push(array, positions, key, ...)           \
        ({                                                       \
                uint32_t *position_ = table_put(positions, key); \
                if (!*position_) {                               \
                        array_push(array, __VA_ARGS__);          \
                        *position_ = (uint32_t) (array)->n;      \
                }                                                \
                &(array)->items[*position_ - 1];                 \
        })
