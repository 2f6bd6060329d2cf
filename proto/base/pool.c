#include "proto/base/pool.h"

#include "proto/base/macro.h"
#include "proto/base/memory.h"

/* The item's header and the allocator's, the id's pointer and its share of the slots. */
#define ITEM_OVERHEAD_BYTES 64
#define BLOCK_MIN_BYTES 512
/* AddressSanitizer can only guard an item that has a block to itself. */
#define BLOCK_MAX_BYTES (MEMORY_IS_SANITIZED ? 0 : 64 * KIB)

const uint64_t pool_blank[POOL_BLANK_SIZE / sizeof(uint64_t)];

void pool_deinit(Pool *pool) {
        if (!pool->only_grows)
                ARRAY_FOREACH(item, &pool->items)
                        free(*item);
        ARRAY_FOREACH(block, &pool->blocks)
                free(*block);
        array_deinit(&pool->blocks);
        array_deinit(&pool->items);
        array_deinit(&pool->free_ids);
        index_deinit(&pool->index);
        *pool = (Pool){ .only_grows = pool->only_grows };
}

static PoolItem *item_allocate(Pool *pool, size_t size) {
        if (!pool->only_grows)
                return memory_resize(NULL, size, 1);

        if (size > pool->unused_bytes) {
                pool->unused_bytes = MAX(size, MIN(pool->size_bytes + BLOCK_MIN_BYTES, BLOCK_MAX_BYTES) & ~(size_t) 7);
                pool->unused = memory_resize(NULL, pool->unused_bytes, 1);
                array_push(&pool->blocks, pool->unused);
        }
        size = MIN(size + -size % 8, pool->unused_bytes);
        pool->unused_bytes -= size;
        return (PoolItem *) EXCHANGE(pool->unused, pool->unused + size);
}

static PoolItem *item_new(Pool *pool, const void *bytes, size_t size, uint32_t refs) {
        PoolItem *item = item_allocate(pool, sizeof(PoolItem) + size + 1);

        *item = (PoolItem){ .refs = refs, .size = (uint32_t) size };
        *(char *) mempcpy(item->bytes, bytes, size) = 0;
        pool->size_bytes += size + ITEM_OVERHEAD_BYTES;
        return item;
}

uint32_t pool_append(Pool *pool, const void *bytes, size_t size) {
        if (size == 0)
                return 0;

        PoolItem *item = item_new(pool, bytes, size, 1);
        if (pool->free_ids.n > 0) {
                uint32_t id = pool->free_ids.items[--pool->free_ids.n];

                pool->items.items[id] = item;
                return id;
        }
        if (pool->items.n == 0)
                array_push(&pool->items, NULL);
        array_push(&pool->items, item);
        return (uint32_t) pool->items.n - 1;
}

static uint32_t pool_find_hashed(const Pool *pool, uint32_t hash, const void *bytes, size_t size) {
        return index_find(&pool->index, hash, id,
                          pool_size(pool, id) == size && memcmp(pool_get(pool, id), bytes, size) == 0);
}

uint32_t pool_find(const Pool *pool, const void *bytes, size_t size) {
        return size > 0 ? pool_find_hashed(pool, (uint32_t) hash_bytes(bytes, size), bytes, size) : 0;
}

uint32_t pool_add(Pool *pool, const void *bytes, size_t size) {
        if (size == 0)
                return 0;

        uint32_t hash = (uint32_t) hash_bytes(bytes, size), id = pool_find_hashed(pool, hash, bytes, size);
        if (id)
                pool_ref(pool, id);
        else
                index_add(&pool->index, hash, id = pool_append(pool, bytes, size));
        return id;
}

void pool_ref(Pool *pool, uint32_t id) {
        if (id)
                pool->items.items[id]->refs++;
}

/* Frees an item that has left its pool, unless the snapshot has it. If that one has not, neither has an older one. */
static void item_retire(Pool *snapshot, PoolItem *item) {
        if (snapshot && item->former_id < snapshot->items.n && snapshot->items.items[item->former_id] == item)
                array_push(&snapshot->blocks, (char *) item);
        else
                free(item);
}

static void item_free(Pool *pool, uint32_t id) {
        PoolItem *item = pool->items.items[id];

        index_remove(&pool->index, (uint32_t) hash_bytes(item->bytes, item->size), id);
        pool->size_bytes -= item->size + ITEM_OVERHEAD_BYTES;
        pool->items.items[id] = NULL;
        item->former_id = id;
        item_retire(pool->snapshot, item);
}

void pool_unref(Pool *pool, uint32_t id) {
        if (!id || --pool->items.items[id]->refs > 0)
                return;
        item_free(pool, id);
        array_push(&pool->free_ids, id);
}

void pool_replace(Pool *pool, uint32_t id, const void *bytes, size_t size) {
        uint32_t refs = pool_refs(pool, id), hash = (uint32_t) hash_bytes(bytes, size);

        item_free(pool, id);
        pool->items.items[id] = item_new(pool, bytes, size, refs);

        /* If another id has these bytes, that stays the one which is found. */
        if (!pool_find_hashed(pool, hash, bytes, size))
                index_add(&pool->index, hash, id);
}

void pool_snapshot_init(Pool *snapshot, Pool *pool) {
        *snapshot = (Pool){ .only_grows = true, .snapshot = EXCHANGE(pool->snapshot, snapshot) };
        array_append(&snapshot->items, pool->items.items, pool->items.n);
}

void pool_snapshot_deinit(Pool *snapshot, Pool *pool) {
        while (pool->snapshot != snapshot)
                pool = pool->snapshot;
        pool->snapshot = snapshot->snapshot;
        ARRAY_FOREACH(block, &snapshot->blocks)
                item_retire(pool->snapshot, (PoolItem *) TAKE_PTR(*block));
        pool_deinit(snapshot);
}

uint32_t pool_refs(const Pool *pool, uint32_t id) {
        return id && id < pool->items.n && pool->items.items[id] ? pool->items.items[id]->refs : 0;
}
