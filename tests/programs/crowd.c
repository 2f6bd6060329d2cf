/* crowd PROCESSES THREADS DEPTH: for ever, keeps two CPUs' worth of work passing between that many threads in each of
 * that many processes. Each piece of work runs at the end of one of 2^DEPTH call paths. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define AT_WORK 2
#define THREAD_STACK_BYTES (128 * 1024)

static sem_t *turns;
static long n_workers, depth;

static void walk(long left, unsigned long path);

static DISTINCT void go_left(long left, unsigned long path) {
        walk(left, path);
}

static DISTINCT void go_right(long left, unsigned long path) {
        walk(left, path);
}

static DISTINCT void walk(long left, unsigned long path) {
        if (left > 0)
                (path & 1 ? go_left : go_right)(left - 1, path >> 1);
        else
                for (int i = 0; i < 1000000; i++)
                        __asm__ volatile("");
}

static void *work(void *argument) {
        long self = (sem_t *) argument - turns;

        for (unsigned seed = (unsigned) self; sem_wait(&turns[self]) == 0; sem_post(&turns[(self + 1) % n_workers]))
                walk(depth, (unsigned long) rand_r(&seed));
        return NULL;
}

int main(int argc, char **argv) {
        pthread_attr_t attributes;
        pthread_t thread;

        if (argc != 4)
                return 2;

        long n_processes = strtol(argv[1], NULL, 10), n_threads = strtol(argv[2], NULL, 10), process = 0;
        n_workers = n_processes * n_threads;
        depth = strtol(argv[3], NULL, 10);
        turns = mmap(NULL, sizeof(sem_t) * n_workers, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        for (long i = 0; i < n_workers; i++)
                sem_init(&turns[i], 1, i % (n_workers / AT_WORK ?: 1) == 0);
        for (long i = 1; i < n_processes && process == 0; i++)
                process = fork() == 0 ? i : 0;

        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
        for (long i = 0; i < n_threads; i++)
                if (pthread_create(&thread, &attributes, work, &turns[process * n_threads + i]) != 0)
                        return 1;
        return pause();
}
