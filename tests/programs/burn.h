/* Work that is measured in the thread's own CPU time, so that a busy machine changes no share. */
#pragma once

#include <time.h>

/* A function that keeps its name and its frame. */
#ifdef __clang__
#define DISTINCT __attribute__((noinline, disable_tail_calls))
#else
#define DISTINCT __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif

static inline double thread_seconds(void) {
        struct timespec now;

        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        return (double) now.tv_sec + (double) now.tv_nsec / 1e9;
}

/* Spins in the calling function. The clock is a system call, so it is read seldom. */
#define BURN(seconds)                                                              \
        for (double end_ = thread_seconds() + (seconds); thread_seconds() < end_;) \
                for (int i_ = 0; i_ < 500000; i_++)                                \
        __asm__ volatile("")
