/* napper MICROSECONDS: sleeps for that long, again and again, so that its CPU is never long without a timer. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
        useconds_t nap_usec = argc > 1 ? (useconds_t) strtoul(argv[1], NULL, 10) : 100;

        prctl(PR_SET_TIMERSLACK, 1);
        for (;;)
                usleep(nap_usec);
}
