/* From the notes of a kill to its profile, once the stacks that were on their way have come. */
#pragma once

#include "daemon/instruments/memory/kill-log.h"
#include "daemon/instruments/memory/readings.h"

typedef struct Victims {
        Collector *collector;
        Readings *readings;
        const Touches *touches;
        KillLog *log;

        Table by_pid; /* → Listing; it has no size until the last of its notes */
        Sync sync;
        bool is_waiting; /* no touch may be swept meanwhile */
} Victims;

/* The caller has set the first group of fields. It must not move. */
void victims_init(Victims *victims);
void victims_deinit(Victims *victims);

void victims_add_pages(Victims *victims, const struct record_pages *record);
void victims_add(Victims *victims, const struct record_size *record, ThreadRef thread);
