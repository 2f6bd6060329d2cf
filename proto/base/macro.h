/* What C lacks: scope-bound cleanup, moves, and type-generic minimum and maximum. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define CACHE_LINE_BYTES 64
#define KIB ((size_t) 1024)
#define MIB (1024 * KIB)

#undef MIN
#undef MAX
#define MACRO_PASTE_(a, b) a##b
#define MACRO_PASTE(a, b) MACRO_PASTE_(a, b)
#define MACRO_PICK(a, op, b, x, y)   \
        ({                           \
                __auto_type x = (a); \
                __auto_type y = (b); \
                x op y ? x : y;      \
        })
#define MIN(a, b) MACRO_PICK(a, <, b, MACRO_PASTE(min_, __COUNTER__), MACRO_PASTE(min_, __COUNTER__))
#define MAX(a, b) MACRO_PICK(a, >, b, MACRO_PASTE(max_, __COUNTER__), MACRO_PASTE(max_, __COUNTER__))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)

/* Sets the variable, and evaluates to what it held. */
#define EXCHANGE(variable, value)              \
        ({                                     \
                __auto_type old_ = (variable); \
                (variable) = (value);          \
                old_;                          \
        })
/* These move a value out of a variable that would otherwise be cleaned up. */
#define TAKE_PTR(pointer) EXCHANGE(pointer, NULL)
#define TAKE_FD(fd) EXCHANGE(fd, -1)

#define _cleanup_(function) __attribute__((cleanup(function)))

/* DEFINE_CLEANUP(Thing *, thing_free) makes thing_freep, for _cleanup_(thing_freep). */
#define DEFINE_CLEANUP(type, function)                  \
        static inline void function##p(type *pointer) { \
                if (*pointer)                           \
                        function(*pointer);             \
        }

static inline void freep(void *pointer) {
        free(*(void **) pointer);
}

static inline void closep(int *fd) {
        int saved = errno;

        if (*fd >= 0)
                close(TAKE_FD(*fd));
        errno = saved;
}

DEFINE_CLEANUP(FILE *, fclose)

#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)
#define _cleanup_fclose_ _cleanup_(fclosep)
