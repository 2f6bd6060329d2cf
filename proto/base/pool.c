#include "proto/base/pool.h"

#include "proto/base/macro.h"
#include "proto/base/memory.h"

struct PoolItem {
        uint32_t hash;
        uint32_t next; /* the next item in its bucket */
        uint32_t refs;
        uint32_t size;
        char bytes[];
};

/* The allocator's header, the id's slot and its share of the buckets. */
#define ITEM_OVERHEAD_BYTES (sizeof(PoolItem) + 56)

void pool_deinit(Pool *pool) {
        ARRAY_FOREACH(item, &pool->items)
                free(*item);
        array_deinit(&pool->items);
        array_deinit(&pool->free_ids);
        free(pool->buckets);
        *pool = (Pool){};
}

static uint32_t *bucket_of(const Pool *pool, uint32_t hash) {
        return &pool->buckets[hash & (pool->n_buckets - 1)];
}

static void grow_buckets(Pool *pool) {
        free(pool->buckets);
        pool->n_buckets = pool->n_buckets * 4 ?: 16;
        pool->buckets = memory_new(uint32_t, pool->n_buckets);
        for (uint32_t id = 1; id < pool->items.n; id++) {
                PoolItem *item = pool->items.items[id];

                if (item)
                        item->next = TAKE(*bucket_of(pool, item->hash), id);
        }
}

static uint32_t chain_find(const Pool *pool, uint32_t hash, const void *bytes, size_t size) {
        uint32_t id = *bucket_of(pool, hash);

        for (; id; id = pool->items.items[id]->next) {
                const PoolItem *item = pool->items.items[id];

                if (item->hash == hash && item->size == size && memcmp(item->bytes, bytes, size) == 0)
                        break;
        }
        return id;
}

uint32_t pool_find(const Pool *pool, const void *bytes, size_t size) {
        return size > 0 && pool->buckets ? chain_find(pool, (uint32_t) hash_bytes(bytes, size), bytes, size) : 0;
}

uint32_t pool_add(Pool *pool, const void *bytes, size_t size) {
        if (size == 0)
                return 0;
        if (pool->items.n == 0)
                array_push(&pool->items, NULL);
        if (pool->items.n > pool->n_buckets / 2)
                grow_buckets(pool);

        uint32_t hash = (uint32_t) hash_bytes(bytes, size);
        uint32_t *first = bucket_of(pool, hash);
        uint32_t id = chain_find(pool, hash, bytes, size);
        if (id) {
                pool_ref(pool, id);
                return id;
        }

        PoolItem *item = memory_resize(NULL, sizeof(PoolItem) + size + 1, 1);
        *item = (PoolItem){ .hash = hash, .next = *first, .refs = 1, .size = (uint32_t) size };
        memcpy(item->bytes, bytes, size);
        item->bytes[size] = 0;
        pool->size_bytes += size + ITEM_OVERHEAD_BYTES;

        if (pool->free_ids.n > 0) {
                id = pool->free_ids.items[--pool->free_ids.n];
                pool->items.items[id] = item;
        } else {
                id = (uint32_t) pool->items.n;
                array_push(&pool->items, item);
        }
        *first = id;
        return id;
}

void pool_ref(Pool *pool, uint32_t id) {
        if (id)
                pool->items.items[id]->refs++;
}

void pool_unref(Pool *pool, uint32_t id) {
        PoolItem *item = id ? pool->items.items[id] : NULL;

        if (!item || --item->refs > 0)
                return;

        uint32_t *link = bucket_of(pool, item->hash);
        while (*link != id)
                link = &pool->items.items[*link]->next;
        *link = item->next;

        pool->size_bytes -= item->size + ITEM_OVERHEAD_BYTES;
        pool->items.items[id] = NULL;
        array_push(&pool->free_ids, id);
        free(item);
}

uint32_t pool_refs(const Pool *pool, uint32_t id) {
        return id && id < pool->items.n && pool->items.items[id] ? pool->items.items[id]->refs : 0;
}

const void *pool_get(const Pool *pool, uint32_t id) {
        static const uint64_t blank[POOL_BLANK_SIZE / sizeof(uint64_t)];

        return id ? (const void *) pool->items.items[id]->bytes : blank;
}

size_t pool_size(const Pool *pool, uint32_t id) {
        return id ? pool->items.items[id]->size : 0;
}
