/* First in, first out: an array whose front is given up lazily. All zeroes is an empty one. array_push(),
 * array_last() and array_deinit() work on it; pushing and popping move the items. */
#pragma once

#include "proto/base/array.h"
#include "proto/base/macro.h"

#define QUEUE(type)                         \
        struct {                            \
                type *items;                \
                size_t n, allocated, first; \
        }

#define queue_length(q) ((q)->n - (q)->first)
/* The oldest item, or NULL. */
#define queue_first(q) (queue_length(q) > 0 ? &(q)->items[(q)->first] : NULL)

/* Evaluates to the oldest item, which must be there, and removes it. */
#define queue_pop(q)                                                        \
        ({                                                                  \
                __typeof__(*(q)->items) popped_ = (q)->items[(q)->first++]; \
                if ((q)->first >= queue_length(q))                          \
                        array_remove(q, 0, EXCHANGE((q)->first, 0));        \
                popped_;                                                    \
        })

/* Oldest first. The body must not push or pop. */
#define QUEUE_FOREACH(item, q) \
        for (__typeof__(*(q)->items) *item = queue_first(q); item && item < (q)->items + (q)->n; item++)
