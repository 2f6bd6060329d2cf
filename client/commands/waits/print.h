/* What `locks` and `offcpu` print. */
#pragma once

#include "client/analysis/wait-groups.h"
#include "client/analysis/warnings.h"

typedef struct WaitsPrint {
        const WaitGroups *groups;
        const Source *source;
        const Warnings *warnings;
        size_t max_groups, max_frames; /* the second is for text only */
        bool has_limit, with_rest;
} WaitsPrint;

void waits_print_text(const WaitsPrint *print, FILE *file);
void waits_print_json(const WaitsPrint *print, FILE *file);
