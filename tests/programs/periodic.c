/* periodic HZ SECONDS: spends the first half of each period of the wall clock in one function, and the rest in another,
 * for that much CPU time. */
#include <stdbool.h>
#include <stdlib.h>

#include "burn.h"

static inline __attribute__((always_inline)) bool is_first_half(double frequency) {
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        return (long long) (((double) now.tv_sec + (double) now.tv_nsec / 1e9) * frequency * 2) % 2 == 0;
}

static DISTINCT void first_half(double frequency) {
        while (is_first_half(frequency))
                continue;
}

static DISTINCT void second_half(double frequency) {
        while (!is_first_half(frequency))
                continue;
}

int main(int argc, char **argv) {
        if (argc != 3)
                return 2;

        double frequency = strtod(argv[1], NULL), seconds = strtod(argv[2], NULL);
        while (thread_seconds() < seconds)
                for (int i = 0; i < 16; i++) {
                        first_half(frequency);
                        second_half(frequency);
                }
        return 0;
}
