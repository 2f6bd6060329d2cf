/* Keeps the child's memory within a budget: the pages of files that it has mapped, and its heap. */
#pragma once

#include <stdint.h>

#include "proto/base/table.h"

/* Reloading costs time, so the room doubles while trimming is frequent, and halves when it is not. */
typedef struct Budget {
        uint64_t min_bytes, max_bytes, room_bytes;
        uint64_t floor_bytes; /* what was left after the last trimming */
        uint64_t trimmed_ns;
} Budget;

typedef struct Footprint {
        int statm_fd;
        Budget mapped, heap;
        uint64_t last_used; /* a binary that has not been used since has no pages to drop */
} Footprint;

/* Before the sandbox is entered. */
void footprint_init(Footprint *footprint);
/* The table goes from a FileId to a Binary *. */
void footprint_trim(Footprint *footprint, const Table *binaries);
