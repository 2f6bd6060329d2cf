/* The hash table: fixed-size keys and values, stored in place. Keys are compared as bytes, so a key structure has no
 * padding. A pointer to a value holds until the next table_put() or table_remove(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Table {
        uint32_t key_size, value_size;
        size_t n, n_slots;
        uint32_t *hashes; /* 0 marks a free slot */
        char *slots;
} Table;

#define TABLE_INIT(key_type, value_type) ((Table){ .key_size = sizeof(key_type), .value_size = sizeof(value_type) })

/* Empties the table; it can be used again. */
void table_deinit(Table *table);
/* The key's value, or NULL. */
void *table_get(const Table *table, const void *key);
/* The key's value, which is all zeroes if the key is new. */
__attribute__((returns_nonnull)) void *table_put(Table *table, const void *key);
bool table_remove(Table *table, const void *key);

/* The value after `value`, the first one after NULL, and NULL after the last. */
void *table_next(const Table *table, const void *value);
const void *table_key(const Table *table, const void *value);

/* Declares `value` as a pointer to each value, in no order. The body must not put or remove. */
#define TABLE_FOREACH(type, value, table) \
        for (type *value = table_next(table, NULL); value; value = table_next(table, value))

/* Declares `value` as a pointer to each value that meets the condition, and removes it after the body. */
#define TABLE_REMOVE_EACH(type, value, table, condition)                                   \
        for (size_t left_ = (table)->n_slots, slot_ = table_free_slot(table); left_-- > 0; \
             slot_ = (slot_ + 1) & ((table)->n_slots - 1))                                 \
                for (type * value; (value = table_slot(table, slot_)) && (condition); table_clear_slot(table, slot_))

/* For that. Nothing shifts across a free slot, so a round that starts at one meets each entry once. */
size_t table_free_slot(const Table *table);
void *table_slot(const Table *table, size_t i);
void table_clear_slot(Table *table, size_t hole);

/* Seeded anew in each run, as users choose much of what is hashed. */
uint64_t hash_bytes(const void *bytes, size_t size);
/* Likewise, and no two numbers have the same: an Index of them need not compare its items. */
uint32_t hash_number(uint32_t number);

/* A pointer to the item with this key. If there is none, the last argument is pushed. `positions` maps a key to a
 * uint32_t, which is the item's position + 1. */
#define array_find_or_push(array, positions, key, ...)           \
        ({                                                       \
                uint32_t *position_ = table_put(positions, key); \
                if (!*position_ || !(array)->items) {            \
                        array_push(array, __VA_ARGS__);          \
                        *position_ = (uint32_t) (array)->n;      \
                }                                                \
                &(array)->items[*position_ - 1];                 \
        })
