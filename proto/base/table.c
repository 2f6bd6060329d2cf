/* Linear probing. Removal shifts entries back, so there are no tombstones. */
#include "proto/base/table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "proto/base/memory.h"

static uint64_t hash_seed(void) {
        static _Thread_local uint64_t seed;

        return seed ?: (seed = XXH3_64bits((const void *) getauxval(AT_RANDOM), 16));
}

uint64_t hash_bytes(const void *bytes, size_t size) {
        return XXH3_64bits_withSeed(bytes, size, hash_seed());
}

/* Each step can be undone. */
uint32_t hash_number(uint32_t number) {
        number = (number ^ (uint32_t) hash_seed()) * 0x9e3779b1;
        number = (number ^ number >> 16) * 0x9e3779b1;
        return number ^ number >> 16;
}

static size_t align8(size_t size) {
        return (size + 7) & ~(size_t) 7;
}

static size_t slot_size(const Table *table) {
        return align8(table->key_size) + align8(table->value_size);
}

static char *slot_key(const Table *table, size_t i) {
        return table->slots + i * slot_size(table);
}

static void *slot_value(const Table *table, size_t i) {
        return slot_key(table, i) + align8(table->key_size);
}

static uint32_t key_hash(const Table *table, const void *key) {
        return (uint32_t) hash_bytes(key, table->key_size) ?: 1;
}

/* Most keys are one number, for which a call would be most of the work. */
static bool keys_equal(const Table *table, const void *a, const void *b) {
        return (table->key_size == 8   ? memcmp(a, b, 8)
                : table->key_size == 4 ? memcmp(a, b, 4)
                                       : memcmp(a, b, table->key_size)) == 0;
}

/* The slot that holds the key, or the free one where it belongs. */
static size_t slot_find(const Table *table, const void *key, uint32_t hash) {
        size_t mask = table->n_slots - 1, i = hash & mask;

        while (table->hashes[i] && (table->hashes[i] != hash || !keys_equal(table, slot_key(table, i), key)))
                i = (i + 1) & mask;
        return i;
}

static void table_resize(Table *table, size_t n_slots) {
        Table old = *table;

        table->n_slots = n_slots;
        table->hashes = memory_new_touched(uint32_t, n_slots);
        table->slots = memory_resize(NULL, n_slots, slot_size(table));
        for (size_t i = 0; i < old.n_slots; i++) {
                if (!old.hashes[i])
                        continue;
                size_t to = slot_find(table, slot_key(&old, i), old.hashes[i]);
                table->hashes[to] = old.hashes[i];
                memcpy(slot_key(table, to), slot_key(&old, i), slot_size(table));
        }
        table_deinit(&old);
}

void table_clear_slot(Table *table, size_t hole) {
        size_t mask = table->n_slots - 1;

        for (size_t i = (hole + 1) & mask; table->hashes[i]; i = (i + 1) & mask) {
                size_t displacement = (i - table->hashes[i]) & mask;

                if (displacement < ((i - hole) & mask))
                        continue;
                table->hashes[hole] = table->hashes[i];
                memcpy(slot_key(table, hole), slot_key(table, i), slot_size(table));
                hole = i;
        }
        table->hashes[hole] = 0;
        table->n--;
}

void table_deinit(Table *table) {
        free(table->hashes);
        free(table->slots);
        *table = (Table){ .key_size = table->key_size, .value_size = table->value_size };
}

void *table_get(const Table *table, const void *key) {
        return table->n > 0 ? table_slot(table, slot_find(table, key, key_hash(table, key))) : NULL;
}

void *table_put(Table *table, const void *key) {
        uint32_t hash = key_hash(table, key);

        if (table->n >= table->n_slots / 4 * 3)
                table_resize(table, table->n_slots * 2 ?: 8);
        else if (table->n_slots > 64 && table->n < table->n_slots / 8)
                table_resize(table, table->n_slots / 2);

        size_t i = slot_find(table, key, hash);
        if (!table->hashes[i]) {
                table->hashes[i] = hash;
                table->n++;
                memcpy(slot_key(table, i), key, table->key_size);
                memset(slot_value(table, i), 0, table->value_size);
        }
        return slot_value(table, i);
}

bool table_remove(Table *table, const void *key) {
        if (table->n == 0)
                return false;

        size_t i = slot_find(table, key, key_hash(table, key));
        if (!table->hashes[i])
                return false;
        table_clear_slot(table, i);
        return true;
}

size_t table_free_slot(const Table *table) {
        size_t i = 0;

        while (i < table->n_slots && table->hashes[i])
                i++;
        return i;
}

void *table_slot(const Table *table, size_t i) {
        return table->hashes[i] ? slot_value(table, i) : NULL;
}

void *table_next(const Table *table, const void *value) {
        size_t i = value ? (size_t) ((const char *) value - table->slots) / slot_size(table) + 1 : 0;

        for (; i < table->n_slots; i++)
                if (table->hashes[i])
                        return slot_value(table, i);
        return NULL;
}

const void *table_key(const Table *table, const void *value) {
        return (const char *) value - align8(table->key_size);
}
