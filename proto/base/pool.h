/* The string pool: equal byte strings get one small number. It holds text, stacks and padding-free structures alike.
 * All zeroes is an empty pool. Items never move, are aligned to 8 and are followed by a NUL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/array.h"
#include "proto/base/index.h"
#include "proto/base/table.h"

/* Id 0 is in every pool: the empty string, which reads as this many zeroes, and so as a blank structure too. */
#define POOL_BLANK_SIZE 256

typedef struct PoolItem {
        union {
                uint32_t refs;
                uint32_t former_id; /* once only snapshots have it */
        };
        uint32_t size;
        char bytes[];
} PoolItem;

typedef struct Pool {
        ARRAY(PoolItem *) items; /* by id */
        ARRAY(uint32_t) free_ids;
        Index index;
        size_t size_bytes; /* held by the items, their overhead included */

        bool only_grows; /* set it while the pool is empty: nothing is ever released, so items can share blocks */
        ARRAY(char *) blocks;
        char *unused;
        size_t unused_bytes;

        struct Pool *snapshot; /* the latest one; in a snapshot, the one before it */
} Pool;

void pool_deinit(Pool *pool);

/* Returns the id and takes a reference. If nothing is ever released, ids count up from 1. */
uint32_t pool_add(Pool *pool, const void *bytes, size_t size);
/* A new id, even for bytes that have one; nothing will find it. Only for a pool that only grows. */
uint32_t pool_append(Pool *pool, const void *bytes, size_t size);
/* The id, or 0. Takes no reference. */
uint32_t pool_find(const Pool *pool, const void *bytes, size_t size);
void pool_ref(Pool *pool, uint32_t id);
/* The last reference frees the item, and its id is used again. */
void pool_unref(Pool *pool, uint32_t id);
/* Gives the id other bytes, which must not be the old item's own. */
void pool_replace(Pool *pool, uint32_t id, const void *bytes, size_t size);
/* 1 for an item that was just added or is about to go: the time to take or drop what it refers to. 0 for a free id. */
uint32_t pool_refs(const Pool *pool, uint32_t id);

/* A copy of the index, through which another thread can use pool_get() and pool_size() while the pool goes on changing.
 * The items are shared: one that goes meanwhile is freed with the last snapshot that has it. It must not move. */
void pool_snapshot_init(Pool *snapshot, Pool *pool);
void pool_snapshot_deinit(Pool *snapshot, Pool *pool);

extern const uint64_t pool_blank[POOL_BLANK_SIZE / sizeof(uint64_t)];

__attribute__((returns_nonnull)) static inline const void *pool_get(const Pool *pool, uint32_t id) {
        return id ? (const void *) pool->items.items[id]->bytes : pool_blank;
}

static inline size_t pool_size(const Pool *pool, uint32_t id) {
        return id ? pool->items.items[id]->size : 0;
}

/* Every id is below this. */
static inline uint32_t pool_end(const Pool *pool) {
        return (uint32_t) pool->items.n ?: 1;
}

static inline uint32_t pool_add_text(Pool *pool, const char *text) {
        return pool_add(pool, text, strlen(text));
}

/* The pool's own copy. */
static inline const char *pool_intern(Pool *pool, const char *text) {
        return pool_get(pool, pool_add_text(pool, text));
}
