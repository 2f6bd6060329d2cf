/* Which package holds the debug symbols of an installed file. */
#pragma once

#include <stdbool.h>

#include "proto/base/pool.h"
#include "proto/base/table.h"

/* All zeroes is one that has not yet read dpkg's lists. */
typedef struct Packages {
        bool loaded;
        Table by_path; /* the hash of a path → its package, in `names` */
        Pool names;
} Packages;

void packages_deinit(Packages *packages);
/* An allocated piece of advice, or NULL if the package manager is not one that is known here. */
char *packages_debug_fix(Packages *packages, const char *path, const char *build_id);
