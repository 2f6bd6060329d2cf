/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The linker's names of the replaceable forms of `new` and `delete`. */
#pragma once

/* A name, whether the second argument is an alignment, and whether it may throw. */
#define NEW_OPERATORS(X)                                   \
        X(_Znwm, false, true)                              \
        X(_Znam, false, true)                              \
        X(_ZnwmRKSt9nothrow_t, false, false)               \
        X(_ZnamRKSt9nothrow_t, false, false)               \
        X(_ZnwmSt11align_val_t, true, true)                \
        X(_ZnamSt11align_val_t, true, true)                \
        X(_ZnwmSt11align_val_tRKSt9nothrow_t, true, false) \
        X(_ZnamSt11align_val_tRKSt9nothrow_t, true, false)

#define DELETE_OPERATORS(X)                    \
        X(_ZdlPv)                              \
        X(_ZdaPv)                              \
        X(_ZdlPvm)                             \
        X(_ZdaPvm)                             \
        X(_ZdlPvRKSt9nothrow_t)                \
        X(_ZdaPvRKSt9nothrow_t)                \
        X(_ZdlPvSt11align_val_t)               \
        X(_ZdaPvSt11align_val_t)               \
        X(_ZdlPvmSt11align_val_t)              \
        X(_ZdaPvmSt11align_val_t)              \
        X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
        X(_ZdaPvSt11align_val_tRKSt9nothrow_t)
