/* culprit FAULT: goes on with one fault until it is killed. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;

static DISTINCT void start_children(void) {
        for (;; usleep(1000))
                if (vfork() == 0)
                        _exit(0);
                else
                        wait(NULL);
}

/* Nearly idle until a byte comes on stdin. */
static DISTINCT void wake_up(void) {
        fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
        for (char byte; read(STDIN_FILENO, &byte, 1) < 0; usleep(100000))
                BURN(0.003);
        BURN(1000);
}

static DISTINCT void leak_entries(void) {
        for (int i = 0; i < 128; i++, usleep(50000)) {
                char *volatile entry = malloc(1 << 20);

                memset(entry, 1, 1 << 20);
        }
        pause();
}

static DISTINCT void *audit_ledger(void *unused) {
        pthread_mutex_lock(&ledger_lock);
        return NULL;
}

static DISTINCT void hold_ledger(void) {
        pthread_t thread;

        pthread_mutex_lock(&ledger_lock);
        pthread_create(&thread, NULL, audit_ledger, NULL);
        pthread_join(thread, NULL);
}

static DISTINCT void back_off(void) {
        for (;;)
                usleep(50000);
}

static DISTINCT void write_through(void) {
        static char block[1 << 20] __attribute__((aligned(4096)));
        int fd = open("written", O_WRONLY | O_CREAT | O_DIRECT | O_DSYNC, 0600);

        while (pwrite(fd, block, sizeof(block), 0) > 0)
                continue;
}

int main(int argc, char **argv) {
        static const struct {
                const char *name;
                void (*run)(void);
        } faults[] = { { "forks", start_children }, { "rise", wake_up },   { "leak", leak_entries },
                       { "lock", hold_ledger },     { "sleep", back_off }, { "io", write_through } };

        for (size_t i = 0; argc > 1 && i < sizeof(faults) / sizeof(*faults); i++)
                if (strcmp(argv[1], faults[i].name) == 0)
                        faults[i].run();
        return 1;
}
