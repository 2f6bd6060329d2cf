/* tall SECONDS: spins under 200 KiB of stack, so that its samples are large. */
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

/* By perf's clock, which runs for as long as the thread is on a CPU. The scheduler's stops when a task is woken that
 * will preempt the thread, and a large sample can come between that and the switch. */
static DISTINCT void tall_leaf(double seconds) {
        struct perf_event_attr attr = { PERF_TYPE_SOFTWARE, sizeof(attr), PERF_COUNT_SW_TASK_CLOCK };
        int fd = (int) syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

        for (uint64_t ns = 0; (double) ns < seconds * 1e9;) {
                for (int i = 0; i < 500000; i++)
                        __asm__ volatile("");
                if (read(fd, &ns, sizeof(ns)) < 0)
                        abort();
        }
}

int main(int argc, char **argv) {
        char ballast[200 * 1024];

        memset(ballast, 1, sizeof(ballast));
        __asm__ volatile("" : : "r"(ballast) : "memory");
        tall_leaf(argc > 1 ? strtod(argv[1], NULL) : 1);
        __asm__ volatile("" : : "r"(ballast) : "memory");
        return 0;
}
