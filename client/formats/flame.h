/* The flame graph page: the files of data/flame/ and one JSON object, which has these keys.
 *
 *   title, about, warnings   text for the top of the page
 *   unit, divisors           a stack's two values, over the two divisors, are in this unit
 *   samples                  how many each side has
 *   compares, significant    whether it is a diff, and whether its total has changed
 *   functions                name, module, kind, description; in a diff, self_significant and total_significant
 *   stacks                   [before, after, how many functions it shares with the stack above it, the others...] */
#pragma once

#include "client/analysis/flat-stacks.h"
#include "client/analysis/warnings.h"

typedef struct FlameSide {
        const char *about; /* NULL if there is no such side */
        const Warnings *warnings;
        double scale;
        uint64_t samples;
} FlameSide;

typedef struct Flame {
        const char *title, *unit;
        const FlatStacks *flat;
        FlameSide sides[SIDES];
        bool significant;
} Flame;

void flame_write(const Flame *flame, FILE *file);
