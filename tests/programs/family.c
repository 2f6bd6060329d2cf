/* family SECONDS CHILDREN MAPPINGS: forks children that spin without exec. Before that it maps and unmaps code that
 * often, which can overflow a side-band ring. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static DISTINCT void child_work(double seconds) {
        BURN(seconds);
}

int main(int argc, char **argv) {
        if (argc != 4)
                return 2;
        for (long n = strtol(argv[3], NULL, 10); n > 0; n--)
                munmap(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
        for (long n = strtol(argv[2], NULL, 10); n > 0; n--) {
                if (fork() == 0) {
                        child_work(strtod(argv[1], NULL));
                        _exit(0);
                }
                wait(NULL);
        }
        return 0;
}
