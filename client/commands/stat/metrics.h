/* The figures that are derived from counts: instructions per cycle, miss rates, and so on. */
#pragma once

#include "client/commands/stat/counts.h"

typedef struct Metric {
        double value;
        const char *unit; /* NULL if there is none */
} Metric;

Metric metric_of(const Counts *counts, const Count *count);
