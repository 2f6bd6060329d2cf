/* What samples add up to: by function, and in the units that people read. */
#pragma once

#include "proto/model/heap-events.h"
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

static inline void cost_sum(Cost *sum, Cost cost) {
        sum->samples += cost.samples;
        sum->value += cost.value;
}

/* For sorting: the higher cost comes first. */
static inline int cost_compare(Cost a, Cost b) {
        return COMPARE(b.value, a.value) ?: COMPARE(b.samples, a.samples);
}

static inline void cpu_total_add(CpuTotal *sum, const CpuTotal *total) {
        sum->user += total->user;
        sum->kernel += total->kernel;
        sum->idle += total->idle;
        sum->hidden += total->hidden;
}

static inline const char *event_name(const Profile *profile, EventId id) {
        return profile_string(profile, profile_event(profile, id)->name);
}

static inline const char *event_unit(const Profile *profile, EventId id) {
        return profile_string(profile, profile_event(profile, id)->unit);
}

static inline bool event_is_time(const Profile *profile, EventId id) {
        return strcmp(event_unit(profile, id), "nanoseconds") == 0;
}

static inline bool event_is_heap(const Profile *profile, EventId id) {
        return strcmp(event_name(profile, id), HEAP_LIVE_NAME) == 0 ||
               strcmp(event_name(profile, id), HEAP_ALLOCATED_NAME) == 0;
}

/* What the costs of one event are measured against. */
typedef struct Scale {
        const char *event, *unit;
        bool is_time, is_gauge;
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

/* The cost of something that stacks hold, such as a function. */
typedef struct StackCost {
        Cost self;  /* of the samples in which it is innermost */
        Cost total; /* of all that hold it; a sample counts once, however often its stack does */
        uint64_t last_visit;
} StackCost;

/* Counts one frame of a sample's stack in the total, and returns whether that grew. `visit` is the same for all the
 * frames of a sample, differs from one sample to the next, and is never 0. */
static inline bool stack_cost_add(StackCost *cost, const Sample *sample, uint64_t visit) {
        if (EXCHANGE(cost->last_visit, visit) == visit)
                return false;
        cost_add(&cost->total, sample);
        return true;
}

/* Each frame's symbol, by FrameId. A walk over millions of frames is faster in this than in the rows. */
typedef ARRAY(SymbolId) FrameSymbols;

/* Adds the frames that the profile has gained. */
void frame_symbols_update(FrameSymbols *symbols, const Profile *profile);

/* The costs of all functions. All zeroes is an empty one; array_deinit() on `by_symbol` frees it. */
typedef struct CostCounter {
        ARRAY(StackCost) by_symbol;
        uint64_t n_visits;
} CostCounter;

/* A sample whose count and value are negated is taken away again. Symbol 0 gets the samples that have no stack. */
void cost_counter_add(CostCounter *counter, const Profile *profile, const FrameSymbols *symbols, const Sample *sample);

typedef struct SymbolCost {
        SymbolId symbol;
        Cost self, total;
} SymbolCost;

typedef ARRAY(SymbolCost) SymbolCosts;

/* Of every function in the event's stacks: by self cost, then by total. The caller frees the array. */
SymbolCosts symbol_costs(const Profile *profile, EventId event);
