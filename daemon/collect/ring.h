/* The reading end of a BPF ring buffer. libbpf's would map all of it twice, so that a record can run past the end, and
 * the daemon would seem to hold twice the memory. Here the second mapping has room for one record. */
#pragma once

#include <bpf/libbpf.h>

/* All zeroes is one that is not mapped. */
typedef struct Ring {
        unsigned long *consumer, *producer; /* positions, each on a page; the records follow the second */
        size_t size_bytes, mapped_bytes;
        char *records;
} Ring;

int ring_init(Ring *ring, const struct bpf_map *map, size_t record_max_bytes);
void ring_deinit(Ring *ring);

/* The next record, or NULL if there is none or it is still being written. No program discards one. */
void *ring_peek(const Ring *ring, size_t *ret_size_bytes);
void ring_advance(Ring *ring, size_t size_bytes);
