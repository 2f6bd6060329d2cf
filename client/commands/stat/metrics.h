/* The figures that are derived from counts: instructions per cycle, miss rates, and so on. */
#pragma once

#include "client/commands/stat/tally.h"

typedef struct Metric {
        double value;
        const char *unit; /* NULL if there is none */
} Metric;

Metric metric_of(const Tally *tally, const Count *count);
