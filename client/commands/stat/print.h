/* Counts as a table, as separated values, or as JSON. The first two follow perf's layout. */
#pragma once

#include <stdio.h>

#include "client/commands/stat/counts.h"

typedef struct StatStyle {
        const char *subject;
        const char *separator; /* or NULL */
        bool as_json;
} StatStyle;

void stat_print(const StatStyle *style, const Counts *counts, FILE *file);
/* For the interval that ended `time` seconds after the start. JSON takes one line. */
void stat_print_interval(const StatStyle *style, const Counts *counts, double time, bool is_first, FILE *file);
