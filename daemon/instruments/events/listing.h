/* Every event that has a name on this machine. */
#pragma once

#include "daemon/instruments/events/inventory.h"

typedef enum EventKind {
        EVENT_HARDWARE,
        EVENT_SOFTWARE,
        EVENT_CACHE,
        EVENT_PMU,
        EVENT_TRACEPOINT,
        EVENT_KINDS,
} EventKind;

typedef struct ListedEvent {
        const char *name, *alias, *description; /* the alias may be NULL */
        EventKind kind;
        const char *works_like; /* the event to try in its place, as there are thousands; NULL if it always works */
} ListedEvent;

typedef void ListingVisitor(void *userdata, const ListedEvent *event);

/* As in `perf list`: "hw", "sw", ... */
const char *event_kind_name(EventKind kind);
void listing_visit(Inventory *inventory, EventKind kind, ListingVisitor *visit, void *userdata);
/* The allocated name that is a few slips away from `word`, or NULL. */
char *listing_suggest(Inventory *inventory, const char *word);
