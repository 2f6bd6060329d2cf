/* Spends its time in the PLT entry of labs(), by making the slot that this jumps through point back at it. x86 only. */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../burn.h"

extern char __executable_start[];

static void finish(int number) {
        _exit(0);
}

static DISTINCT long caller(long value) {
        return labs(value);
}

/* stub SLOT ENTRY: both are hexadecimal distances from the start of the program. */
DISTINCT int main(int argc, char **argv) {
        char *slot = __executable_start + strtoul(argv[1], NULL, 16);
        timer_t timer;

        signal(SIGALRM, finish);
        timer_create(CLOCK_THREAD_CPUTIME_ID, NULL, &timer);
        timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 150000000 }, NULL);
        mprotect(slot - (uintptr_t) slot % 4096, 4096, PROT_READ | PROT_WRITE);
        *(char **) slot = __executable_start + strtoul(argv[2], NULL, 16);
        return (int) caller(argc);
}
