/* Counts as a table, as separated values, or as JSON. The first two follow perf's layout. */
#pragma once

#include <stdio.h>

#include "client/commands/stat/counts.h"

#define STAT_WHOLE_RUN (-1.0)

typedef struct StatStyle {
        const char *subject;
        const char *separator; /* or NULL */
        bool as_json;
} StatStyle;

/* For the interval that ended `time` seconds after the start, whose JSON takes one line; or for STAT_WHOLE_RUN. */
void stat_print(const StatStyle *style, const Counts *counts, double time, bool is_first, FILE *file);
