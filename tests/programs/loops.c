/* loops SECONDS: a function with two loops, of which the second does four times the work, and a function that does half
 * as much as both. Rounds differ in length, or they could fall in step with the sampler. */
#include <stdlib.h>

#include "burn.h"

#define LOOP(n, x)                      \
        for (int i = 0; i < (n); i++) { \
                (x) = (x) * (x) + (n);  \
                __asm__("" : "+r"(x));  \
        }

static DISTINCT unsigned long two_loops(unsigned long x, int n) {
        LOOP(2 * n, x) /* the cool loop */
        LOOP(8 * n, x) /* the hot loop */
        return x;
}

static DISTINCT unsigned long one_loop(unsigned long x, int n) {
        LOOP(5 * n, x)
        return x;
}

int main(int argc, char **argv) {
        volatile unsigned long x = 1;

        for (double end = strtod(argv[1], NULL); thread_seconds() < end;) {
                int n = 10000 + (int) (random() % 80000);

                x = one_loop(two_loops(x, n), n);
        }
        return 0;
}
