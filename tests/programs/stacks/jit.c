/* A JIT in miniature, for x86-64: main → generated code, which keeps a frame pointer → callback. It prints the code's
 * address, and then works once for each line that it reads. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "../burn.h"

static DISTINCT void callback(void) {
        BURN(0.12);
}

DISTINCT int main(void) {
        /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
        static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        memcpy(page, code, sizeof(code));
        mprotect(page, 4096, PROT_READ | PROT_EXEC);
        do {
                printf("%lx\n", (unsigned long) page);
                fflush(stdout);
        } while (getchar() != EOF && (((void (*)(void (*)(void))) page)(callback), 1));
        return 0;
}
