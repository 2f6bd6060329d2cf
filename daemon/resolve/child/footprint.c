#include "daemon/resolve/child/footprint.h"

#include <fcntl.h>
#include <malloc.h>

#include "daemon/resolve/child/binary.h"
#include "daemon/resolve/child/perf-map.h"
#include "proto/base/clock.h"

/* Pages that are dropped and soon read again cost time, so the slack doubles while that goes on. */
#define MAPPED_SLACK_MIN_BYTES (6 * MIB)
#define MAPPED_SLACK_MAX_BYTES (24 * MIB)
#define SOON_NS (5 * NS_PER_SEC)

#define HEAP_BUDGET_BYTES (40 * MIB)
#define HEAP_SLACK_BYTES (8 * MIB)

typedef struct Usage {
        uint64_t mapped_bytes, heap_bytes;
} Usage;

void footprint_init(Footprint *footprint) {
        *footprint = (Footprint){
                .statm_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC),
                .mapped_slack_bytes = MAPPED_SLACK_MIN_BYTES,
        };
}

/* The fields are pages: of the address space, resident, and resident but not anonymous. */
static Usage footprint_measure(const Footprint *footprint) {
        char text[128] = "", *at = text;
        uint64_t pages[3] = {};

        if (pread(footprint->statm_fd, text, sizeof(text) - 1, 0) > 0)
                for (size_t i = 0; i < ELEMENTSOF(pages); i++)
                        pages[i] = strtoull(at, &at, 10);
        return (Usage){ pages[2] * getpagesize(), (pages[1] - pages[2]) * getpagesize() };
}

static void footprint_drop_pages(Footprint *footprint, const Table *binaries) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        bool soon = now_ns - TAKE(footprint->dropped_ns, now_ns) < SOON_NS;

        TABLE_FOREACH(Binary *, binary, binaries)
                binary_drop_pages(*binary);
        footprint->mapped_floor_bytes = footprint_measure(footprint).mapped_bytes;
        footprint->mapped_slack_bytes =
                CLAMP(soon ? footprint->mapped_slack_bytes * 2 : footprint->mapped_slack_bytes / 2,
                      MAPPED_SLACK_MIN_BYTES, MAPPED_SLACK_MAX_BYTES);
}

static int binary_compare_use(const void *a, const void *b) {
        return COMPARE((*(Binary *const *) a)->last_used, (*(Binary *const *) b)->last_used);
}

/* The binary in use keeps its caches, however large, or no work on it would ever end. */
static void footprint_drop_caches(Footprint *footprint, const Table *binaries, const Table *perf_maps) {
        _cleanup_(array_cleanup) ARRAY(Binary *) by_use = {};

        TABLE_FOREACH(Binary *, binary, binaries)
                if ((*binary)->cfi || (*binary)->inlines || (*binary)->functions[0] || (*binary)->functions[1])
                        array_push(&by_use, *binary);
        array_sort(&by_use, binary_compare_use);

        for (size_t i = 0; i + 1 < by_use.n; i++) {
                binary_drop_caches(by_use.items[i]);
                malloc_trim(0);
                if (footprint_measure(footprint).heap_bytes < HEAP_BUDGET_BYTES - HEAP_SLACK_BYTES)
                        return;
        }
        TABLE_FOREACH(PerfMap *, map, perf_maps)
                perf_map_unload(*map);
        malloc_trim(0);
}

void footprint_trim(Footprint *footprint, const Table *binaries, const Table *perf_maps) {
        Usage usage = footprint_measure(footprint);

        footprint->mapped_floor_bytes = MIN(footprint->mapped_floor_bytes ?: UINT64_MAX, usage.mapped_bytes);
        if (usage.mapped_bytes > footprint->mapped_floor_bytes + footprint->mapped_slack_bytes)
                footprint_drop_pages(footprint, binaries);

        footprint->heap_floor_bytes = MIN(footprint->heap_floor_bytes, usage.heap_bytes);
        if (usage.heap_bytes > MAX(HEAP_BUDGET_BYTES, footprint->heap_floor_bytes + HEAP_SLACK_BYTES)) {
                footprint_drop_caches(footprint, binaries, perf_maps);
                footprint->heap_floor_bytes = footprint_measure(footprint).heap_bytes;
        }
}
