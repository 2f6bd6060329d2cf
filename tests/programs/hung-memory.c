/* hung-memory FILE: one thread holds the lock on the process's mappings while it waits for a page of FILE. The main
 * thread then waits to change them, and whoever wants to read them or the memory queues behind it. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static void *read_page(void *page) {
        char byte;

        _exit(pread(open("/proc/self/mem", O_RDONLY), &byte, 1, (off_t) (uintptr_t) page) == 1 ? 0 : 1);
}

int main(int argc, char **argv) {
        void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, open(argv[1], O_RDONLY), 0);
        pthread_t thread;

        if (page == MAP_FAILED || pthread_create(&thread, NULL, read_page, page) != 0)
                return 1;
        for (;;) {
                munmap(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
                usleep(10000);
        }
}
