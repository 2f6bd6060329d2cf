/* The events that the kernel offers under one name on every machine, as perf spells them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct GenericEvent {
        char name[32];
        const char *alias; /* or NULL */
        uint32_t type;
        uint64_t config;
        const char *description;
} GenericEvent;

/* Hardware, then software, then cache events. Returns false after the last. */
bool generic_event_at(size_t index, GenericEvent *ret);
bool generic_event_find(const char *name, GenericEvent *ret);
