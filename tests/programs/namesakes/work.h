#pragma once

#include "../burn.h"

/* In rounds, so that no run of lost samples takes all of one function's. */
#define ROUNDS for (int round = 0; round < 5; round++)
#define WORK BURN(0.004)
#define INLINED inline __attribute__((always_inline))

/* One function, in however many units. */
static INLINED void shared(void) {
        WORK;
}
