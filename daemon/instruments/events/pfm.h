/* libpfm4, which knows the named events of each processor. Its tables take megabytes once they are relocated, so it is
 * loaded only when such a name is asked for, and then stays. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct perf_event_attr;

/* All zeroes is one that has not been loaded. */
typedef struct Pfm {
        bool tried;
        void *library;
} Pfm;

typedef void PfmVisitor(void *userdata, const char *name, const char *description, bool of_core);

bool pfm_encode(Pfm *pfm, const char *name, struct perf_event_attr *ret);
/* Every event of this machine's PMUs, spelled "mem_load_retired.l1_miss". */
void pfm_visit(Pfm *pfm, PfmVisitor *visit, void *userdata);
