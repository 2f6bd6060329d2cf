#include "daemon/collect/ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/base/macro.h"

int ring_init(Ring *ring, const struct bpf_map *map, size_t record_max_bytes) {
        size_t page_bytes = (size_t) getpagesize(), size_bytes = bpf_map__max_entries(map);
        size_t mapped_bytes = page_bytes + size_bytes + record_max_bytes;
        void *consumer = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

        if (consumer == MAP_FAILED)
                return -errno;
        *ring = (Ring){ consumer };

        char *producer = mmap(NULL, mapped_bytes, PROT_READ, MAP_SHARED, bpf_map__fd(map), (off_t) page_bytes);
        if (producer == MAP_FAILED)
                return -errno;
        *ring = (Ring){ consumer, (void *) producer, size_bytes, mapped_bytes, producer + page_bytes };
        return 0;
}

void ring_deinit(Ring *ring) {
        if (ring->consumer)
                munmap(ring->consumer, (size_t) getpagesize());
        if (ring->producer)
                munmap(ring->producer, ring->mapped_bytes);
}

void *ring_peek(const Ring *ring, size_t *ret_size_bytes) {
        char *header = ring->records + (*ring->consumer & (ring->size_bytes - 1));

        if (*ring->consumer == __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE))
                return NULL;
        *ret_size_bytes = __atomic_load_n((const __u32 *) header, __ATOMIC_ACQUIRE);
        if (*ret_size_bytes & BPF_RINGBUF_BUSY_BIT)
                return NULL;

        /* Another CPU has written them: this record's end, which is read first, and the next one's start. */
        for (ptrdiff_t offset = -2 * CACHE_LINE_BYTES; offset < 16 * CACHE_LINE_BYTES; offset += CACHE_LINE_BYTES)
                __builtin_prefetch(header + *ret_size_bytes + offset);
        return header + BPF_RINGBUF_HDR_SZ;
}

void ring_advance(Ring *ring, size_t size_bytes) {
        __atomic_store_n(ring->consumer, *ring->consumer + BPF_RINGBUF_HDR_SZ + size_bytes + -size_bytes % 8,
                         __ATOMIC_RELEASE);
}
