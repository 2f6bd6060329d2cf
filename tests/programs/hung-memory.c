/* hung-memory FILE LONG_ARGUMENT: maps a page of FILE into its command line, and another into the used part of its
 * stack, and sleeps. It touches neither, but whoever reads them waits for that file. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* Replaces the first whole page after `start`. */
static int cover(const char *start, int file) {
        uintptr_t page = (uintptr_t) getpagesize();

        return mmap((char *) start + (page - (uintptr_t) start % page), page, PROT_READ, MAP_PRIVATE | MAP_FIXED, file,
                    0) == MAP_FAILED;
}

int main(int argc, char **argv) {
        char unused[3 * 4096];
        int file = open(argv[1], O_RDONLY);

        if (cover(argv[2], file) || cover(unused, file))
                return 1;
        puts("ready");
        fflush(stdout);
        return pause();
}
