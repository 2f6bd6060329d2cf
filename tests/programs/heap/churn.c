/* Allocates and frees as many blocks as its first argument says, of up to as many bytes as its second, some calls deep,
 * with no other work. */
#include <stdlib.h>

static void *volatile slots[1024];
static unsigned most_bytes;

__attribute__((noinline)) static void replace(unsigned i, int depth) {
        if (depth > 0)
                replace(i, depth - 1);
        else {
                free(slots[i % 1024]);
                slots[i % 1024] = malloc(1 + i * 2654435761U % most_bytes);
        }
        __asm__ volatile("");
}

int main(int argc, char **argv) {
        most_bytes = (unsigned) atoi(argv[2]);
        for (unsigned i = 0, n = (unsigned) atoi(argv[1]); i < n; i++)
                replace(i, 4);
}
