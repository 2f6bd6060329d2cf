/* loops SECONDS: a function with two loops, of which the second does four times the work, and a function that does half
 * as much as both. */
#include <stdlib.h>

#include "burn.h"

#define LOOP(n, x)                      \
        for (int i = 0; i < (n); i++) { \
                (x) = (x) * (x) + (n);  \
                __asm__("" : "+r"(x));  \
        }

static DISTINCT unsigned long two_loops(unsigned long x) {
        LOOP(100000, x) /* the cool loop */
        LOOP(400000, x) /* the hot loop */
        return x;
}

static DISTINCT unsigned long one_loop(unsigned long x) {
        LOOP(250000, x)
        return x;
}

int main(int argc, char **argv) {
        volatile unsigned long x = 1;

        for (double end = strtod(argv[1], NULL); thread_seconds() < end;)
                x = one_loop(two_loops(x));
        return 0;
}
