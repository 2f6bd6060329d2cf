/* marked [undumpable]: runs until it is killed, with -DMARK=word in the name of every function and thread. It burns,
 * enters the kernel, touches new pages, sleeps and fights over a lock, so that every kind of event has its samples. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"

#ifndef MARK
#define MARK mark
#endif
#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define MARKED(name) PASTE(MARK, _##name)
#define TEXT_(word) #word
#define TEXT(word) TEXT_(word)

static pthread_mutex_t MARKED(lock) = PTHREAD_MUTEX_INITIALIZER;

static DISTINCT void MARKED(touch)(void) {
        const size_t size = 1 << 20;
        char *memory = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        memset(memory, 1, size);
        munmap(memory, size);
}

static DISTINCT void *MARKED(work)(void *unused) {
        prctl(PR_SET_NAME, TEXT(MARK));
        for (;;) {
                pthread_mutex_lock(&MARKED(lock));
                BURN(0.002);
                MARKED(touch)();
                usleep(10000);
                pthread_mutex_unlock(&MARKED(lock));
                usleep(2000);
        }
        return NULL;
}

int main(int argc, char **argv) {
        pthread_t rival;

        if (argc > 1 && strcmp(argv[1], "undumpable") == 0)
                prctl(PR_SET_DUMPABLE, 0);
        puts("ready");
        fflush(stdout);
        pthread_create(&rival, NULL, MARKED(work), NULL);
        MARKED(work)(NULL);
}
