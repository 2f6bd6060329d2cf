/* Two profiles, function by function: what each costs before and after, and whether that is more than noise. */
#pragma once

#include "client/analysis/cost.h"
#include "proto/base/error.h"

/* Two runs of one program differ by a few percent, however many samples are taken. */
#define DIFF_DEFAULT_NOISE 0.05

typedef enum Side {
        BEFORE,
        AFTER,
        SIDES,
} Side;

typedef enum DiffBasis {
        DIFF_BY_SECONDS, /* the whole amount: CPU seconds, or events */
        DIFF_BY_CORES,   /* the amount for each second that was sampled */
        DIFF_BY_SHARE,   /* percent of the profile's amount */
} DiffBasis;

typedef struct Change {
        double before, after; /* in the Diff's unit */
        bool significant;
} Change;

typedef struct DiffFunction {
        const char *name, *module; /* the name is qualified, as far as both profiles allow */
        const char *bare_name;
        ModuleKind kind;
        bool is_unnamed;
        Change self, inclusive;

        /* What those are worked out from. The squares are of the single samples' values. */
        StackCost costs[SIDES];
        double self_squares[SIDES], total_squares[SIDES];
        uint32_t first_position; /* before sorting */
} DiffFunction;

typedef struct DiffSide {
        EventId event;
        uint64_t samples;
        double scale;        /* Sample.value → the Diff's unit */
        uint32_t *functions; /* SymbolId → position in Diff.functions */
} DiffSide;

typedef struct Diff {
        const char *unit; /* "seconds", "cores", "share"; or for other events such as "bytes" and "bytes/s" */
        Change total;
        ARRAY(DiffFunction) functions; /* the largest change of self cost first */
        DiffSide sides[SIDES];
        Pool strings;
} Diff;

/* Compares the first event that both have. A change of less than `noise`, a fraction, is never significant. The result
 * does not point into the profiles. */
int diff_new(const Profile *before, const Profile *after, DiffBasis basis, double noise, Diff **ret_diff, Error *error);
void diff_free(Diff *diff);
DEFINE_CLEANUP(Diff *, diff_free)

/* The function that a symbol of one side's profile counts as; NULL if no sample of the event has it. */
const DiffFunction *diff_find(const Diff *diff, Side side, SymbolId symbol);

static inline double change_delta(const Change *change) {
        return change->after - change->before;
}

/* Whether it has grown significantly, and by more than `fraction`. */
static inline bool change_exceeds(const Change *change, double fraction) {
        return change->significant && change_delta(change) > change->before * fraction;
}
