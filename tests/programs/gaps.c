/* gaps SECONDS: reads the clock in a loop, and then prints when each gap began and how long it was, in nanoseconds. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define GAP_MIN_NS 1000
#define GAPS_MAX 200000

static long long now_ns(void) {
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv) {
        static long long gaps[GAPS_MAX][2];
        long long last = now_ns(), end = last + (long long) (1e9 * (argc > 1 ? strtod(argv[1], NULL) : 1));
        size_t n = 0;

        for (long long now; last < end && n < GAPS_MAX; last = now) {
                now = now_ns();
                gaps[n][0] = last;
                gaps[n][1] = now - last;
                n += now - last >= GAP_MIN_NS;
        }
        for (size_t i = 0; i < n; i++)
                printf("%lld %lld\n", gaps[i][0], gaps[i][1]);
        return 0;
}
