/* zeroes SECONDS: spends its time in the kernel, in main → read_zeroes → read. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

static DISTINCT int read_zeroes(double seconds) {
        static char buffer[1 << 20];
        int fd = open("/dev/zero", O_RDONLY);

        for (double end = thread_seconds() + seconds; thread_seconds() < end;)
                if (read(fd, buffer, sizeof(buffer)) < 0)
                        return 1;
        return 0;
}

int main(int argc, char **argv) {
        return read_zeroes(argc > 1 ? strtod(argv[1], NULL) : 1);
}
