/* Finds items that are kept elsewhere, by their hash: a Table would hold every key a second time. An item is known by a
 * number other than 0. All zeroes is an empty index. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct IndexSlot {
        uint32_t hash, id;
} IndexSlot;

typedef struct Index {
        IndexSlot *slots;
        size_t n, n_slots;
} Index;

/* Empties the index; it can be used again. */
void index_deinit(Index *index);
/* Makes room for this many more items at once. */
void index_reserve(Index *index, size_t n);
void index_add(Index *index, uint32_t hash, uint32_t id);
/* It need not be there. */
void index_remove(Index *index, uint32_t hash, uint32_t id);

/* The item with this hash for which the condition holds, with `candidate` declared as its number; or 0. */
#define index_find(index, wanted, candidate, condition)                                      \
        ({                                                                                   \
                uint32_t hash_ = (wanted), candidate = 0;                                    \
                for (size_t i_ = hash_; (index)->slots; i_++) {                              \
                        IndexSlot slot_ = (index)->slots[i_ & ((index)->n_slots - 1)];       \
                        if (!(candidate = slot_.id) || (slot_.hash == hash_ && (condition))) \
                                break;                                                       \
                }                                                                            \
                candidate;                                                                   \
        })
