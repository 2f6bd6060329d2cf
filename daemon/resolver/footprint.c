#include "daemon/resolver/footprint.h"

#include <fcntl.h>
#include <malloc.h>

#include "daemon/resolver/binary.h"
#include "proto/base/clock.h"

#define SOON_NS (5 * NS_PER_SEC)
#define HEAP_STEP_BYTES (8 * MIB)

typedef struct Usage {
        uint64_t mapped_bytes, anonymous_bytes;
} Usage;

void footprint_init(Footprint *footprint) {
        *footprint = (Footprint){
                .statm_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC),
                .mapped = { 4 * MIB, 8 * MIB, 4 * MIB, .floor_bytes = UINT64_MAX },
                .heap = { 40 * MIB, 80 * MIB, 40 * MIB },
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

/* Only this much can be freed by dropping caches. */
static uint64_t heap_allocated_bytes(void) {
        struct mallinfo2 info = mallinfo2();

        return info.uordblks + info.hblkhd;
}

static void budget_note_trimming(Budget *budget) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        bool soon = now_ns - EXCHANGE(budget->trimmed_ns, now_ns) < SOON_NS;

        budget->room_bytes =
                CLAMP(soon ? budget->room_bytes * 2 : budget->room_bytes / 2, budget->min_bytes, budget->max_bytes);
}

static int binary_compare_use(const void *a, const void *b) {
        return COMPARE((*(Binary *const *) a)->last_used, (*(Binary *const *) b)->last_used);
}

/* DWARF goes first, as it is the largest and no stack waits for it. The binary in use keeps its caches, however large,
 * or no work on it would ever end. */
static void caches_drop(const Table *binaries, uint64_t goal_bytes) {
        _cleanup_(array_cleanup) ARRAY(Binary *) by_use = {};

        TABLE_FOREACH(Binary *, binary, binaries)
                if ((*binary)->cfi || (*binary)->members.n > 0 || (*binary)->units || (*binary)->symbols[0] ||
                    (*binary)->symbols[1] || (*binary)->runtime.row->trim)
                        array_push(&by_use, *binary);
        array_sort(&by_use, binary_compare_use);

        for (size_t i = 0; i + 1 < by_use.n; i++)
                if (by_use.items[i]->units && heap_allocated_bytes() > goal_bytes)
                        units_free(TAKE_PTR(by_use.items[i]->units));
        for (size_t i = 0; i + 1 < by_use.n && heap_allocated_bytes() > goal_bytes; i++)
                binary_drop_caches(by_use.items[i]);
}

void footprint_trim(Footprint *footprint, const Table *binaries) {
        Budget *mapped = &footprint->mapped, *heap = &footprint->heap;
        Usage usage = footprint_measure(footprint);

        mapped->floor_bytes = MIN(mapped->floor_bytes, usage.mapped_bytes);
        if (usage.mapped_bytes > mapped->floor_bytes + mapped->room_bytes) {
                uint64_t since = footprint->last_used;

                TABLE_FOREACH(Binary *, binary, binaries)
                        if ((*binary)->last_used >= since) {
                                binary_drop_pages(*binary);
                                footprint->last_used = MAX(footprint->last_used, (*binary)->last_used);
                        }
                budget_note_trimming(mapped);
                mapped->floor_bytes = footprint_measure(footprint).mapped_bytes;
        }

        heap->floor_bytes = MIN(heap->floor_bytes, usage.anonymous_bytes);
        if (usage.anonymous_bytes > MAX(heap->room_bytes, heap->floor_bytes + HEAP_STEP_BYTES)) {
                if (heap_allocated_bytes() > heap->room_bytes) {
                        budget_note_trimming(heap);
                        caches_drop(binaries, heap->room_bytes - HEAP_STEP_BYTES);
                }
                malloc_trim(0);
                heap->floor_bytes = footprint_measure(footprint).anonymous_bytes;
        }
}
