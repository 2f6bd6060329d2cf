/* The growable array. All zeroes is an empty one; growing moves the items. */
#pragma once

#include <stdlib.h>
#include <string.h>

#define ARRAY(type)                  \
        struct {                     \
                type *items;         \
                size_t n, allocated; \
        }

typedef ARRAY(char) Bytes;

__attribute__((returns_nonnull)) void *array_grow(void *items, size_t *allocated, size_t wanted, size_t item_size);

#define array_item_size(a) sizeof(__typeof__(*(a)->items))

/* Makes room for `extra` more items. */
#define array_reserve(a, extra)                           \
        ((a)->items && (a)->n + (extra) <= (a)->allocated \
                 ? (void) 0                               \
                 : (void) ((a)->items =                   \
                                   array_grow((a)->items, &(a)->allocated, (a)->n + (extra), array_item_size(a))))

#define array_push(a, ...)                                       \
        ({                                                       \
                __typeof__(*(a)->items) pushed_ = (__VA_ARGS__); \
                array_reserve(a, 1);                             \
                (void) ((a)->items[(a)->n++] = pushed_);         \
        })

#define array_append(a, source, count)                                                         \
        ({                                                                                     \
                size_t appended_ = (count);                                                    \
                array_reserve(a, appended_);                                                   \
                if (appended_ > 0)                                                             \
                        memcpy((a)->items + (a)->n, (source), appended_ * array_item_size(a)); \
                (void) ((a)->n += appended_);                                                  \
        })

/* A pointer to the item at `index`. An array that is too short is first extended with zeroes. */
#define array_reach(a, index)                                                          \
        ({                                                                             \
                size_t reached_ = (index);                                             \
                if (reached_ >= (a)->n) {                                              \
                        size_t missing_ = reached_ + 1 - (a)->n;                       \
                        array_reserve(a, missing_);                                    \
                        memset((a)->items + (a)->n, 0, missing_ * array_item_size(a)); \
                        (a)->n += missing_;                                            \
                }                                                                      \
                &(a)->items[reached_];                                                 \
        })

/* Removes `count` items from `index` on, keeping the order of the rest. */
#define array_remove(a, index, count)                                                                                \
        ({                                                                                                           \
                size_t at_ = (index), removed_ = (count);                                                            \
                (a)->n -= removed_;                                                                                  \
                if (removed_ > 0)                                                                                    \
                        memmove((a)->items + at_, (a)->items + at_ + removed_, ((a)->n - at_) * array_item_size(a)); \
        })

#define array_insert(a, index, item)                                                                    \
        ({                                                                                              \
                size_t at_ = (index);                                                                   \
                array_reserve(a, 1);                                                                    \
                memmove((a)->items + at_ + 1, (a)->items + at_, ((a)->n++ - at_) * array_item_size(a)); \
                (void) ((a)->items[at_] = (item));                                                      \
        })

#define array_remove_value(a, value)                        \
        ({                                                  \
                for (size_t tried_ = (a)->n; tried_-- > 0;) \
                        if ((a)->items[tried_] == (value))  \
                                array_remove(a, tried_, 1); \
        })

#define array_last(a) ((a)->n > 0 ? &(a)->items[(a)->n - 1] : NULL)
#define array_sort(a, compare) ((a)->n > 1 ? qsort((a)->items, (a)->n, array_item_size(a), compare) : (void) 0)
#define array_deinit(a) (free((a)->items), (void) memset((a), 0, sizeof(*(a))))

/* For a local array: _cleanup_(array_cleanup) ARRAY(int) numbers = {}; */
static inline void array_cleanup(void *array) {
        void *items;

        memcpy(&items, array, sizeof(items));
        free(items);
}

/* Declares `item` as a pointer to each item in turn. The body must not grow the array. */
#define ARRAY_FOREACH(item, a) \
        for (__typeof__(*(a)->items) *item = (a)->items; item && item < (a)->items + (a)->n; item++)

/* For comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
