/* Puts return probes on its own functions, for itself alone, as a tracer would from outside. Needs root. */
#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../burn.h"

#define RETURN_PROBE 1

extern char __executable_start;

static void probe(void *function) {
        struct perf_event_attr attr = { .size = sizeof(attr), .config = RETURN_PROBE };
        FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");

        attr.uprobe_path = (unsigned long) "/proc/self/exe";
        attr.probe_offset = (char *) function - &__executable_start;
        if (!type || fscanf(type, "%u", &attr.type) != 1 || syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) < 0)
                err(1, "uprobe");
}

/* Nearly all of its time is the probe's. */
static DISTINCT void brief(void) {
        __asm__ volatile("");
}

static DISTINCT void often(void) {
        for (double end = thread_seconds() + 0.15; thread_seconds() < end;)
                for (int i = 0; i < 1000; i++)
                        brief();
}

static DISTINCT void work(void) {
        BURN(0.15);
}

static DISTINCT void descend(int depth) {
        if (depth > 0)
                descend(depth - 1);
        else
                work();
}

/* It jumps to descend(), so two probes share one return address. */
static __attribute__((noinline, optimize("optimize-sibling-calls"))) void forward(int depth) {
        descend(depth);
}

DISTINCT int main(int argc, char **argv) {
        probe(brief);
        probe(descend);
        probe(forward);
        if (argc > 1)
                often();
        else
                forward(4 + argc);
        return 0;
}
