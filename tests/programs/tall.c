/* tall SECONDS: spins under 200 KiB of stack, so that its samples are large. */
#include <stdlib.h>
#include <string.h>

#include "burn.h"

static DISTINCT void tall_leaf(double seconds) {
        BURN(seconds);
}

int main(int argc, char **argv) {
        char ballast[200 * 1024];

        memset(ballast, 1, sizeof(ballast));
        __asm__ volatile("" : : "r"(ballast) : "memory");
        tall_leaf(argc > 1 ? strtod(argv[1], NULL) : 1);
        __asm__ volatile("" : : "r"(ballast) : "memory");
        return 0;
}
