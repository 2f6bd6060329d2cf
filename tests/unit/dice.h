/* Seeded choices, the same on every machine. */
#pragma once

#include <stdint.h>

typedef struct Dice {
        uint64_t state;
} Dice;

/* From 0 to just below `sides`. */
static inline uint32_t roll(Dice *dice, uint32_t sides) {
        dice->state = dice->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        return (uint32_t) ((dice->state >> 32) * sides >> 32);
}
