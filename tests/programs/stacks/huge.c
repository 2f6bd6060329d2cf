/* huge [wait]: replaces the mapping of its own hot code by an anonymous copy, as programs do to get it onto huge pages.
 * With an argument, it says so and reads a line before it works. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "../burn.h"

#define SIZE (2 << 20)

__attribute__((section(".hot"), aligned(SIZE))) static DISTINCT void moved(void) {
        BURN(0.15);
}

__asm__(".section .hot, \"ax\"\n.subsection 1\n.skip 2 << 20\n.text");

DISTINCT int main(int argc, char **argv) {
        static char copy[SIZE];
        char *code = (char *) moved;

        memcpy(copy, code, SIZE);
        if (mmap(code, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
                return 1;
        memcpy(code, copy, SIZE);
        madvise(code, SIZE, MADV_HUGEPAGE);
        mprotect(code, SIZE, PROT_READ | PROT_EXEC);

        if (argc > 1 && puts("moved") > 0 && fflush(stdout) == 0)
                getchar();
        moved();
        return 0;
}
