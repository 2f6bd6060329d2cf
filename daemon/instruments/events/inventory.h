/* Where this machine says which events it has: the PMUs in sysfs, the tracepoints in tracefs, and libpfm4's tables of
 * processors. Each is opened when it is first needed. */
#pragma once

#include "daemon/instruments/events/pfm.h"
#include "proto/base/array.h"

#define INVENTORY_PMUS "/sys/bus/event_source/devices"

typedef ARRAY(char *) Names;

/* Start with (Inventory){ INVENTORY_PMUS }. */
typedef struct Inventory {
        const char *pmus_path;
        const char *tracefs_path; /* NULL to look for it */
        bool has_tracefs;
        int tracefs_fd;
        Pfm pfm;
} Inventory;

void inventory_deinit(Inventory *inventory);
void names_deinit(Names *names);
/* Whether a user's word is safe as one part of a path. */
bool name_is_plain(const char *name);

/* Sorted, like the next two. */
Names inventory_pmus(const Inventory *inventory);
Names inventory_pmu_events(const Inventory *inventory, const char *pmu);
/* "sched:sched_switch", ... */
Names inventory_tracepoints(Inventory *inventory);

/* The line in PMU/FOLDER/NAME, allocated; or NULL. `folder` may be ".". */
char *inventory_read_pmu(const Inventory *inventory, const char *pmu, const char *folder, const char *name);
/* The PMUs of the CPU itself: none in most virtual machines, and one for each kind of core on a hybrid CPU. */
Names inventory_core_pmus(const Inventory *inventory);
/* Returns the tracepoint's number; or -ENOENT, or -ENODEV if there is no tracefs. */
int inventory_find_tracepoint(Inventory *inventory, const char *system, const char *name);
