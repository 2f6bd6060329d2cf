/* Forks 64 workers, each of which allocates 128 KiB once. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile last;

__attribute__((noinline)) static void work(void) {
        last = malloc(128 * 1024);
}

int main(void) {
        last = malloc(1);
        for (int i = 0; i < 64; i++) {
                if (fork() == 0) {
                        work();
                        _exit(0);
                }
                wait(NULL);
        }
}
