/* bundled ARCHIVE OFFSET...: maps the archive and calls the function at each offset, as a loader of apk files would.
 * With -DINNER, it is a library that needs no relocation. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../burn.h"

#ifdef INNER
static DISTINCT void INNER(void) {
        for (int i = 0; i < 100000; i++)
                __asm__ volatile("");
}

DISTINCT void outer(void) {
        INNER();
}
#else
int main(int argc, char **argv) {
        int fd = open(argv[1], O_RDONLY);
        char *code = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

        for (int i = 2; i < argc; i++)
                for (double end = thread_seconds() + 0.15; thread_seconds() < end;)
                        ((void (*)(void))(code + atol(argv[i])))();
        return 0;
}
#endif
