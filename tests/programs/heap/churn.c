/* Allocates and frees as many small blocks as its argument says, some calls deep, with no other work. */
#include <stdlib.h>

static void *volatile slots[1024];

__attribute__((noinline)) static void replace(unsigned i, int depth) {
        if (depth > 0)
                replace(i, depth - 1);
        else {
                free(slots[i % 1024]);
                slots[i % 1024] = malloc(16 + i * 2654435761U % 500);
        }
        __asm__ volatile("");
}

int main(int argc, char **argv) {
        for (unsigned i = 0, n = (unsigned) atoi(argv[1]); i < n; i++)
                replace(i, 4);
}
