/* writers THREADS WRITES: starts the threads and prints a line. After a line on stdin, each thread and then a new child
 * process write that often to /dev/null, and spin for 30 ms. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define THREADS_MAX 16

static pthread_barrier_t start;
static long n_writes;

static DISTINCT void write_often(void) {
        int fd = open("/dev/null", O_WRONLY);

        for (long i = 0; i < n_writes; i++)
                if (pwrite(fd, "", 1, 0) != 1)
                        exit(1);
        BURN(0.03);
}

static void *work(void *unused) {
        pthread_barrier_wait(&start);
        write_often();
        return NULL;
}

int main(int argc, char **argv) {
        long n_threads = strtol(argv[1], NULL, 10);
        pthread_t threads[THREADS_MAX];

        n_writes = strtol(argv[2], NULL, 10);
        pthread_barrier_init(&start, NULL, (unsigned) n_threads + 1);
        for (long i = 0; i < n_threads; i++)
                pthread_create(&threads[i], NULL, work, NULL);
        puts("ready");
        fflush(stdout);
        getchar();

        pthread_barrier_wait(&start);
        for (long i = 0; i < n_threads; i++)
                pthread_join(threads[i], NULL);
        if (fork() == 0)
                write_often();
        else
                wait(NULL);
        return 0;
}
