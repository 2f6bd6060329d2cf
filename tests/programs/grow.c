/* grow SMALL_MIB [HUGE_MIB]: touches new memory in three functions. The last gets huge pages if the kernel has any. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MIB (1 << 20)

static inline __attribute__((always_inline)) void touch(size_t size, int advice) {
        char *mapping = mmap(NULL, size + 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        volatile char *start = mapping + (-(uintptr_t) mapping & (2 * MIB - 1));

        madvise((void *) start, size, advice);
        for (size_t i = 0; i < size; i += 4096)
                start[i] = 1;
}

__attribute__((noipa)) static void grow_much(size_t size) {
        touch(size, MADV_NOHUGEPAGE);
}

__attribute__((noipa)) static void grow_little(size_t size) {
        touch(size, MADV_NOHUGEPAGE);
}

__attribute__((noipa)) static void grow_huge(size_t size) {
        touch(size, MADV_HUGEPAGE);
}

int main(int argc, char **argv) {
        size_t small = strtoul(argv[1], NULL, 10) * MIB, huge = argc > 2 ? strtoul(argv[2], NULL, 10) * MIB : 0;

        grow_much(small / 4 * 3);
        grow_little(small / 4);
        grow_huge(huge);
        return 0;
}
