#include "proto/base/pool.h"

#include "proto/base/memory.h"

struct PoolItem {
        uint32_t hash;
        uint32_t next; /* the next item with this hash */
        uint32_t refs;
        uint32_t size;
        char bytes[];
};

/* The allocator's header, the id's slot and the hash table's. */
#define ITEM_OVERHEAD_BYTES (sizeof(PoolItem) + 56)

void pool_deinit(Pool *pool) {
        ARRAY_FOREACH(item, &pool->items)
                free(*item);
        array_deinit(&pool->items);
        array_deinit(&pool->free_ids);
        table_deinit(&pool->by_hash);
        pool->size_bytes = 0;
}

static uint32_t chain_find(const Pool *pool, uint32_t id, const void *bytes, size_t size) {
        for (; id; id = pool->items.items[id]->next) {
                const PoolItem *item = pool->items.items[id];

                if (item->size == size && memcmp(item->bytes, bytes, size) == 0)
                        break;
        }
        return id;
}

uint32_t pool_find(const Pool *pool, const void *bytes, size_t size) {
        if (size == 0)
                return 0;

        uint32_t hash = (uint32_t) hash_bytes(bytes, size);
        const uint32_t *first = table_get(&pool->by_hash, &hash);
        return first ? chain_find(pool, *first, bytes, size) : 0;
}

uint32_t pool_add(Pool *pool, const void *bytes, size_t size) {
        if (size == 0)
                return 0;
        if (pool->items.n == 0) {
                pool->by_hash = TABLE_INIT(uint32_t, uint32_t);
                array_push(&pool->items, NULL);
        }

        uint32_t hash = (uint32_t) hash_bytes(bytes, size);
        uint32_t *first = table_put(&pool->by_hash, &hash);
        uint32_t id = chain_find(pool, *first, bytes, size);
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

        uint32_t *first = table_get(&pool->by_hash, &item->hash), *link = first;
        while (*link != id)
                link = &pool->items.items[*link]->next;
        *link = item->next;
        if (!*first)
                table_remove(&pool->by_hash, &item->hash);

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
