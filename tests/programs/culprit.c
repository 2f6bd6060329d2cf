/* culprit FAULT: goes on with one fault until it is killed. `serve` is none. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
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
        for (int i = 0; i < 480; i++, usleep(100000)) {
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

static DISTINCT void *keep_house(void *unused) {
        for (;;)
                sleep(100);
}

/* Uses 15% of a core until stdin ends. */
static DISTINCT void serve_requests(void) {
        pthread_t thread;

        pthread_create(&thread, NULL, keep_house, NULL);
        while (poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, 85) == 0)
                BURN(0.015);
}

static DISTINCT void await_requests(void) {
        serve_requests();
        poll((struct pollfd[]){ { -1 }, { -1 } }, 2, -1);
}

static DISTINCT void rotate_log(void) {
        serve_requests();
        flock(open("log", O_RDONLY), LOCK_EX);
        pause();
}

int main(int argc, char **argv) {
        static const struct {
                const char *name;
                void (*run)(void);
        } faults[] = { { "forks", start_children }, { "rise", wake_up },    { "leak", leak_entries },
                       { "lock", hold_ledger },     { "sleep", back_off },  { "io", write_through },
                       { "serve", await_requests }, { "stall", rotate_log } };

        for (size_t i = 0; argc > 1 && i < sizeof(faults) / sizeof(*faults); i++)
                if (strcmp(argv[1], faults[i].name) == 0)
                        faults[i].run();
        return 1;
}
