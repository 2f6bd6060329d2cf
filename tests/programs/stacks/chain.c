/* chain [SECONDS]: main → outer → INNER, into which middle() and innermost() are inlined. */
#include <stdlib.h>

#include "../burn.h"

#ifndef INNER
#define INNER inner
#endif

static inline __attribute__((always_inline)) void innermost(double seconds) {
        BURN(seconds); /* line of innermost */
}

static inline __attribute__((always_inline)) void middle(double seconds) {
        innermost(seconds); /* line of middle */
}

static DISTINCT void INNER(double seconds) {
        middle(seconds); /* line of inner */
}

DISTINCT void outer(double seconds) {
        INNER(seconds); /* line of outer */
}

#ifndef LIBRARY
DISTINCT int main(int argc, char **argv) {
        outer(argc > 1 ? strtod(argv[1], NULL) : 0.15);
        return 0;
}
#endif
