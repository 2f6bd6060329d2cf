/* Binary search in a sorted array. */
#pragma once

#include <stddef.h>

/* How many of the `n` positions, from the first on, satisfy `condition`, in which `i` is the position. */
#define COUNT_WHILE(i, n, condition)                          \
        ({                                                    \
                size_t low_ = 0, high_ = (n);                 \
                while (low_ < high_) {                        \
                        size_t i = low_ + (high_ - low_) / 2; \
                        if (condition)                        \
                                low_ = i + 1;                 \
                        else                                  \
                                high_ = i;                    \
                }                                             \
                low_;                                         \
        })
