/* How the daemon learns where a file's allocators are, without parsing it: cpuprof-resolver, run with this option,
 * reads the file, sends one AllocatorSites, and exits. */
#pragma once

#include <stdint.h>

#define ALLOCATORS_OPTION "--allocators"
#define ALLOCATORS_TIMEOUT_SEC 5
#define ALLOCATOR_SITES_MAX 512

enum {
        ALLOCATORS_FD_ANSWER = 3,
        ALLOCATORS_FD_FILE,
};

typedef struct AllocatorSites {
        uint32_t has_runtime; /* one that keeps a heap of its own */
        uint32_t n;           /* past ALLOCATOR_SITES_MAX, none can be used */
        uint64_t offsets[ALLOCATOR_SITES_MAX];
        uint8_t kinds[ALLOCATOR_SITES_MAX]; /* enum heap_site */
} AllocatorSites;
