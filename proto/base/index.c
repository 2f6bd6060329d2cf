/* Linear probing. With the hash in the slot, neither a miss nor growing reads an item. */
#include "proto/base/index.h"

#include <stdlib.h>

#include "proto/base/macro.h"
#include "proto/base/memory.h"

void index_deinit(Index *index) {
        free(index->slots);
        *index = (Index){};
}

static void index_place(Index *index, IndexSlot slot) {
        size_t mask = index->n_slots - 1, i = slot.hash & mask;

        while (index->slots[i].id)
                i = (i + 1) & mask;
        index->slots[i] = slot;
        index->n++;
}

void index_reserve(Index *index, size_t n) {
        size_t n_slots = index->n_slots ?: 64;

        while (index->n + n > n_slots / 2)
                n_slots *= 2;
        if (n_slots == index->n_slots)
                return;

        Index old = *index;
        *index = (Index){ memory_new_touched(IndexSlot, n_slots), .n_slots = n_slots };
        for (size_t i = 0; i < old.n_slots; i++)
                if (old.slots[i].id)
                        index_place(index, old.slots[i]);
        index_deinit(&old);
}

void index_add(Index *index, uint32_t hash, uint32_t id) {
        index_reserve(index, 1);
        index_place(index, (IndexSlot){ hash, id });
}

void index_remove(Index *index, uint32_t hash, uint32_t id) {
        size_t mask = index->n_slots - 1, hole = hash & mask;

        if (index->n == 0)
                return;
        for (; index->slots[hole].id != id; hole = (hole + 1) & mask)
                if (!index->slots[hole].id)
                        return;
        for (size_t i = (hole + 1) & mask; index->slots[i].id; i = (i + 1) & mask)
                if (((i - index->slots[i].hash) & mask) >= ((i - hole) & mask))
                        index->slots[EXCHANGE(hole, i)] = index->slots[i];
        index->slots[hole].id = 0;
        index->n--;
}
