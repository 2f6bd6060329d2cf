/* The answer to "what changed?": the deepest named function that accounts for most of a change, and the way to it. */
#pragma once

#include "client/analysis/diff.h"

typedef struct Culprit {
        const DiffFunction *function;     /* NULL if nothing has changed by more than noise */
        ARRAY(const DiffFunction *) path; /* the callers under which it changed most, outermost first, and itself */
} Culprit;

/* `profiles` are those of the Diff. With a `min_growth` that is not negative, only functions that grew by more than
 * that fraction count. */
Culprit culprit_find(const Diff *diff, const Profile *const profiles[SIDES], double min_growth);
void culprit_deinit(Culprit *culprit);
/* "main > serve > parse", without unnamed functions or the middle of a long one. Allocated. */
char *culprit_format_path(const Culprit *culprit);
