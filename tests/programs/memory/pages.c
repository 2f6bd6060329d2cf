/* Uses memory as it is told: each argument, and then each line of its input, is "ACTION [MIB]". It answers each with a
 * line that has a PID: its own, or after "fork" the child's. Most actions work on the region that was mapped last. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MIB ((size_t) 1 << 20)
#define PAGE 4096
#define KEEP __attribute__((noipa))

static char *region;
static size_t region_bytes;

static void map(size_t n_mib, int flags, int advice) {
        char *start = mmap(NULL, (n_mib + 2) * MIB, PROT_READ | PROT_WRITE, flags, -1, 0);

        if (start == MAP_FAILED)
                exit(EXIT_FAILURE);
        region = start + -(size_t) start % (2 * MIB);
        region_bytes = n_mib * MIB;
        madvise(region, region_bytes, advice);
}

#define DEFINE_TOUCHER(name)                                          \
        static KEEP void name(void) {                                 \
                for (size_t i = 0; i < region_bytes; i += PAGE)       \
                        ((volatile char *) region)[i] = (char) i + 1; \
        }

DEFINE_TOUCHER(touch_first)
DEFINE_TOUCHER(touch_second)
DEFINE_TOUCHER(touch_huge)
DEFINE_TOUCHER(touch_shared)
DEFINE_TOUCHER(touch_again)
DEFINE_TOUCHER(touch_scratch)
DEFINE_TOUCHER(leak_pages)

static KEEP void touch_in_kernel(void) {
        int fd = open("/dev/zero", O_RDONLY);

        if (read(fd, region, region_bytes) != (ssize_t) region_bytes)
                exit(EXIT_FAILURE);
}

static pid_t fork_and_rest(void) {
        pid_t child = fork();

        if (child == 0) {
                prctl(PR_SET_PDEATHSIG, 9);
                pause();
        }
        return child;
}

static pid_t act(const char *line) {
        const int private = MAP_PRIVATE | MAP_ANONYMOUS;
        char action[16] = "";
        size_t n = 0;

        sscanf(line, "%15s %zu", action, &n);
        if (strcmp(action, "first") == 0)
                map(n, private, MADV_NOHUGEPAGE), touch_first();
        else if (strcmp(action, "second") == 0)
                map(n, private, MADV_NOHUGEPAGE), touch_second();
        else if (strcmp(action, "huge") == 0)
                map(n, private, MADV_HUGEPAGE), touch_huge();
        else if (strcmp(action, "read") == 0)
                map(n, private, MADV_NOHUGEPAGE), touch_in_kernel();
        else if (strcmp(action, "shared") == 0)
                map(n, MAP_SHARED | MAP_ANONYMOUS, MADV_NORMAL), touch_shared();
        else if (strcmp(action, "again") == 0)
                touch_again();
        else if (strcmp(action, "unmap") == 0)
                munmap(region, region_bytes);
        else if (strcmp(action, "halve") == 0)
                for (size_t i = 0; i < region_bytes; i += 2 * MIB)
                        madvise(region + i, MIB, MADV_DONTNEED);
        else if (strcmp(action, "comb") == 0)
                for (size_t i = 0; i < region_bytes; i += 16 * PAGE)
                        madvise(region + i, 8 * PAGE, MADV_DONTNEED);
        else if (strcmp(action, "pageout") == 0)
                madvise(region, region_bytes, MADV_PAGEOUT);
        else if (strcmp(action, "churn") == 0)
                for (map(16, private, MADV_NOHUGEPAGE); n >= 16; n -= 16)
                        touch_scratch(), madvise(region, region_bytes, MADV_DONTNEED);
        else if (strcmp(action, "leak") == 0)
                for (; n > 0; n--)
                        map(1, private, MADV_NOHUGEPAGE), leak_pages(), usleep(20000);
        else if (strcmp(action, "fork") == 0)
                return fork_and_rest();
        else if (strcmp(action, "dumpable") == 0)
                prctl(PR_SET_DUMPABLE, n);
        return getpid();
}

int main(int argc, char **argv) {
        char line[64];

        setlinebuf(stdout);
        for (int i = 1; i < argc; i++)
                printf("%d\n", act(argv[i]));
        while (fgets(line, sizeof(line), stdin))
                printf("%d\n", act(line));
        return EXIT_SUCCESS;
}
