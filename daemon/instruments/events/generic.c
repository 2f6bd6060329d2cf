#include "daemon/instruments/events/generic.h"

#include <linux/perf_event.h>
#include <strings.h>

#include "proto/base/macro.h"

#define HARDWARE(event) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define SOFTWARE(event) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event

static const GenericEvent events[] = {
        { "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), "Clock cycles of the core" },
        { "instructions", NULL, HARDWARE(INSTRUCTIONS), "Instructions completed" },
        { "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "Branches completed" },
        { "branch-misses", NULL, HARDWARE(BRANCH_MISSES), "Branches that were predicted wrongly" },
        { "cache-references", NULL, HARDWARE(CACHE_REFERENCES), "Accesses, as a rule to the last cache" },
        { "cache-misses", NULL, HARDWARE(CACHE_MISSES), "Misses, as a rule in the last cache" },
        { "bus-cycles", NULL, HARDWARE(BUS_CYCLES), "Cycles of the bus clock" },
        { "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), "Cycles at a fixed frequency" },
        { "stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
          "Cycles with no instruction to issue" },
        { "stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
          "Cycles in which none could complete" },

        { "cpu-clock", NULL, SOFTWARE(CPU_CLOCK), "CPU time, by a timer" },
        { "task-clock", NULL, SOFTWARE(TASK_CLOCK), "CPU time, by each thread's own clock" },
        { "page-faults", "faults", SOFTWARE(PAGE_FAULTS), "Page faults; sampled, the bytes that they map" },
        { "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "Page faults that needed no I/O" },
        { "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that waited for I/O" },
        { "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "Times that a thread left its CPU" },
        { "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), "Moves of a thread to another CPU" },
        { "cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES), "Context switches to another cgroup" },
        { "alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS), "Unaligned accesses that the kernel mended" },
        { "emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS), "Instructions that the kernel emulated" },
};

/* Both are in the order of the kernel's numbers. An access is an operation, and then whether only misses count. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node" };
static const char *const accesses[] = { "loads",        "load-misses", "stores",
                                        "store-misses", "prefetches",  "prefetch-misses" };

bool generic_event_at(size_t index, GenericEvent *ret) {
        if (index < ELEMENTSOF(events)) {
                *ret = events[index];
                return true;
        }

        index -= ELEMENTSOF(events);
        size_t cache = index / ELEMENTSOF(accesses), access = index % ELEMENTSOF(accesses);
        if (cache >= ELEMENTSOF(caches))
                return false;
        *ret = (GenericEvent){
                .type = PERF_TYPE_HW_CACHE,
                .config = cache | access / 2 << 8 | access % 2 << 16,
                .description = "",
        };
        snprintf(ret->name, sizeof(ret->name), "%s-%s", caches[cache], accesses[access]);
        return true;
}

bool generic_event_find(const char *name, GenericEvent *ret) {
        for (size_t i = 0; generic_event_at(i, ret); i++)
                if (strcasecmp(name, ret->name) == 0 || (ret->alias && strcasecmp(name, ret->alias) == 0))
                        return true;
        return false;
}
