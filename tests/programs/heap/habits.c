/* Each keep_ function ends with 64 MiB, and each drop_ function allocates as much and ends with none. With an argument
 * it prints a line, and then waits for one, before it starts and again when it is done. */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1L << 20)
#define PIECE (32 * 1024)
#define PIECES (64 * MIB / PIECE)
#define HABIT(name, ...)                            \
        __attribute__((noinline)) void name(void) { \
                for (int i = 0; i < PIECES; i++) {  \
                        __VA_ARGS__;                \
                }                                   \
                __asm__ volatile("");               \
        }

static void *volatile last, *volatile passed[PIECES];

HABIT(keep_malloc, last = malloc(PIECE))
HABIT(keep_calloc, last = calloc(PIECE / 64, 64))
HABIT(keep_realloc, last = malloc(8), last = realloc(last, PIECE))
HABIT(keep_aligned, last = aligned_alloc(64, PIECE))
HABIT(keep_posix, void *block; last = posix_memalign(&block, 64, PIECE) ? NULL : block)
HABIT(keep_one, if (i == 0) last = malloc(64 * MIB))
HABIT(
        keep_mapped, if (i == 0) {
                char *mapping = mmap(NULL, 96 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
                munmap(mapping + 16 * MIB, 32 * MIB);
        })
HABIT(drop_at_once, last = malloc(PIECE), free(last))
HABIT(drop_elsewhere, passed[i] = malloc(PIECE))

static void *allocate_in_thread(void *unused) {
        drop_elsewhere();
        return NULL;
}

static void pause_if(int wanted) {
        if (wanted && write(1, "ready\n", 6) == 6)
                getchar();
}

int main(int argc, char **argv) {
        pthread_t thread;
        int status;

        pause_if(argc > 1);
        keep_one(), keep_malloc(), keep_calloc(), keep_realloc(), keep_aligned(), keep_posix(), keep_mapped();
        drop_at_once();
        pthread_create(&thread, NULL, allocate_in_thread, NULL);
        pthread_join(thread, NULL);
        for (int i = 0; i < PIECES; i++)
                free(passed[i]);

        /* What a child frees, its parent still has. */
        last = malloc(1);
        if (fork() == 0) {
                free(last);
                drop_at_once();
                _exit(7);
        }
        wait(&status);
        pause_if(argc > 1);
        return status != 7 << 8;
}
