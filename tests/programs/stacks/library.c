/* library [thread | signal | vfork]: spends its time in the C library, a third each in three parts of it. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../burn.h"

#define REPEAT(seconds) for (double end = thread_seconds() + (seconds); thread_seconds() < end;)

static int numbers[3000];
static char from[1 << 20], to[1 << 20];

static int compare(const void *a, const void *b) {
        return *(const int *) a - *(const int *) b;
}

static DISTINCT void sorting(void) {
        REPEAT(0.07) {
                for (int i = 0; i < 3000; i++)
                        numbers[i] = i * 7919 % 10007;
                qsort(numbers, 3000, sizeof(int), compare);
        }
}

static DISTINCT void printing(void) {
        REPEAT(0.07)
        for (int i = 0; i < 1000; i++)
                snprintf(from, 99, "%d %f", i, i * 0.3);
}

static DISTINCT void copying(void) {
        volatile size_t size = sizeof(to);

        REPEAT(0.07) {
                memcpy(to, from, size);
                __asm__ volatile("" : : "r"(to) : "memory");
        }
}

static DISTINCT void *work(void *unused) {
        sorting();
        printing();
        copying();
        return unused;
}

static DISTINCT void on_signal(int number) {
        work(NULL);
}

/* vfork() keeps its return address in a register. */
static DISTINCT void forking(void) {
        REPEAT(0.15) {
                if (vfork() == 0)
                        _exit(0);
                wait(NULL);
        }
}

DISTINCT int main(int argc, char **argv) {
        pthread_t thread;

        if (argc == 1)
                work(NULL);
        else if (strcmp(argv[1], "thread") == 0) {
                pthread_create(&thread, NULL, work, NULL);
                pthread_join(thread, NULL);
        } else if (strcmp(argv[1], "signal") == 0) {
                sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
                raise(SIGUSR1);
        } else
                forking();
        return 0;
}
