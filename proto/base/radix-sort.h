/* For hundreds of thousands of symbols or samples, where qsort() takes ten times as long. */
#pragma once

#include <stdint.h>

#include "proto/base/array.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

/* Sorts an array by an unsigned field of its items, a byte at a time. Equal ones keep their order. */
#define array_radix_sort(a, field)                                                                            \
        ({                                                                                                    \
                _cleanup_free_ __typeof__(*(a)->items) *other_ = memory_new(__typeof__(*(a)->items), (a)->n); \
                uint64_t differing_ = 0;                                                                      \
                ARRAY_FOREACH(item_, a)                                                                       \
                        differing_ |= item_->field ^ (a)->items->field;                                       \
                for (unsigned shift_ = 0; shift_ < 64 && differing_ >> shift_; shift_ += 8) {                 \
                        size_t starts_[UINT8_MAX + 2] = {};                                                   \
                        ARRAY_FOREACH(item_, a)                                                               \
                                starts_[(item_->field >> shift_ & UINT8_MAX) + 1]++;                          \
                        for (size_t i_ = 0; i_ < UINT8_MAX; i_++)                                             \
                                starts_[i_ + 1] += starts_[i_];                                               \
                        ARRAY_FOREACH(item_, a)                                                               \
                                other_[starts_[item_->field >> shift_ & UINT8_MAX]++] = *item_;               \
                        other_ = EXCHANGE((a)->items, other_);                                                \
                        (a)->allocated = (a)->n;                                                              \
                }                                                                                             \
        })
