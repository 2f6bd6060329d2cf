/* What samples add up to: by function, and in the units that people read. */
#pragma once

#include "proto/model/profile.h"

#define AMOUNT_TEXT_MAX_BYTES 32

typedef struct Cost {
        uint64_t samples;
        uint64_t value; /* in the event's unit */
} Cost;

static inline void cost_add(Cost *cost, const Sample *sample) {
        cost->samples += sample->count;
        cost->value += sample->value;
}

/* For sorting: the dearer comes first. */
static inline int cost_compare(Cost a, Cost b) {
        return COMPARE(b.value, a.value) ?: COMPARE(b.samples, a.samples);
}

/* What the costs of one event are measured against. */
typedef struct Scale {
        const char *event, *unit;
        bool is_time;
        Cost busy; /* all the selection's samples */
        uint64_t covered_ns;
} Scale;

Scale scale_of(const Profile *profile, EventId event);
/* 1 is a whole core for all the time sampled. NAN for an event that is not time. */
double scale_cores(const Scale *scale, Cost cost);
/* The share of the busy samples, weighed by their values. */
double scale_percent(const Scale *scale, Cost cost);

/* "1.25 s", "12.5 MiB" or "1234", by the Event's unit. Returns `buffer`. */
const char *amount_format(uint64_t value, const char *unit, char buffer[static AMOUNT_TEXT_MAX_BYTES]);

typedef struct SymbolCost {
        SymbolId symbol;
        Cost self;
        Cost total; /* a sample counts once, however often its stack holds the function */
} SymbolCost;

typedef ARRAY(SymbolCost) SymbolCosts;

/* Of every function in the event's stacks: by self cost, then by total. The caller frees the array. */
SymbolCosts symbol_costs(const Profile *profile, EventId event);
