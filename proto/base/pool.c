#include "proto/base/pool.h"

#include "proto/base/macro.h"
#include "proto/base/memory.h"

/* Linear probing. With the hash in the slot, neither a miss nor growing reads an item. */
struct PoolSlot {
        uint32_t hash, id;
};

/* The item's header and the allocator's, the id's pointer and its share of the slots. */
#define ITEM_OVERHEAD_BYTES 64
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
        free(pool->slots);
        *pool = (Pool){ .only_grows = pool->only_grows };
}

static PoolItem *item_allocate(Pool *pool, size_t size) {
        if (!pool->only_grows)
                return memory_resize(NULL, size, 1);

        if (size > pool->unused_bytes) {
                pool->unused_bytes = MAX(size, MIN(pool->size_bytes, BLOCK_MAX_BYTES) & ~(size_t) 7);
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

void pool_reserve(Pool *pool, size_t n) {
        size_t n_slots = pool->n_slots ?: 16;

        while (pool->n_used_slots + n > n_slots / 2)
                n_slots *= 2;
        if (n_slots == pool->n_slots)
                return;

        PoolSlot *slots = memory_new(PoolSlot, n_slots);
        for (size_t from = 0; from < pool->n_slots; from++) {
                size_t to = pool->slots[from].hash & (n_slots - 1);

                if (!pool->slots[from].id)
                        continue;
                while (slots[to].id)
                        to = (to + 1) & (n_slots - 1);
                slots[to] = pool->slots[from];
        }
        free(EXCHANGE(pool->slots, slots));
        pool->n_slots = n_slots;
}

/* The slot that holds these bytes, or the free one where they belong. */
static PoolSlot *slot_find(const Pool *pool, uint32_t hash, const void *bytes, size_t size) {
        for (size_t i = hash;; i++) {
                PoolSlot *slot = &pool->slots[i & (pool->n_slots - 1)];

                if (!slot->id || (slot->hash == hash && pool_size(pool, slot->id) == size &&
                                  memcmp(pool_get(pool, slot->id), bytes, size) == 0))
                        return slot;
        }
}

static void slot_clear(Pool *pool, size_t hole) {
        size_t mask = pool->n_slots - 1;

        for (size_t i = (hole + 1) & mask; pool->slots[i].id; i = (i + 1) & mask)
                if (((i - pool->slots[i].hash) & mask) >= ((i - hole) & mask))
                        pool->slots[EXCHANGE(hole, i)] = pool->slots[i];
        pool->slots[hole].id = 0;
        pool->n_used_slots--;
}

uint32_t pool_find(const Pool *pool, const void *bytes, size_t size) {
        return size > 0 && pool->slots ? slot_find(pool, (uint32_t) hash_bytes(bytes, size), bytes, size)->id : 0;
}

uint32_t pool_add(Pool *pool, const void *bytes, size_t size) {
        if (size == 0)
                return 0;
        if (pool->n_used_slots >= pool->n_slots / 2)
                pool_reserve(pool, 1);

        uint32_t hash = (uint32_t) hash_bytes(bytes, size);
        PoolSlot *slot = slot_find(pool, hash, bytes, size);
        if (slot->id)
                pool_ref(pool, slot->id);
        else {
                *slot = (PoolSlot){ hash, pool_append(pool, bytes, size) };
                pool->n_used_slots++;
        }
        return slot->id;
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
        PoolSlot *slot = slot_find(pool, (uint32_t) hash_bytes(item->bytes, item->size), item->bytes, item->size);

        if (slot->id == id)
                slot_clear(pool, (size_t) (slot - pool->slots));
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
        pool_reserve(pool, 1);

        /* If another id has these bytes, that stays the one which is found. */
        PoolSlot *slot = slot_find(pool, hash, bytes, size);
        if (!slot->id) {
                *slot = (PoolSlot){ hash, id };
                pool->n_used_slots++;
        }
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
