/* Stacks as a flame graph needs them: lists of functions from the outermost on, each list once, in sorted order. */
#pragma once

#include "client/analysis/diff.h"

typedef enum FlatHeading {
        HEADING_NONE,
        HEADING_PROGRAM, /* the first of every stack */
        HEADING_REST,    /* over the waits of threads that have no work */
        HEADING_GROUP,   /* a kind of wait, or the mark of stacks that have no root */
} FlatHeading;

typedef struct FlatFunction {
        const char *name, *module, *path;
        ModuleKind kind;
        FlatHeading heading;
        bool is_unnamed;
        const DiffFunction *change; /* in the stacks of a Diff */
} FlatFunction;

typedef struct FlatFrame {
        const char *file;
        uint32_t function; /* a position in FlatStacks.functions */
        uint32_t line;
        uint64_t is_folded; /* wide enough to leave no padding, as frames are compared as bytes */
} FlatFrame;

typedef struct FlatStack {
        const uint32_t *frames;  /* positions in FlatStacks.frames */
        uint32_t n;              /* never 0 */
        uint32_t first_position; /* before sorting */
        uint64_t value;
} FlatStack;

/* It points into what it was made from. */
typedef struct FlatStacks {
        ARRAY(FlatFunction) functions;
        ARRAY(FlatFrame) frames;
        ARRAY(FlatStack) stacks;
        ARRAY(uint32_t) of_samples[SIDES]; /* for each of a profile's samples of the event, its position in `stacks` */
        Pool function_keys, frame_keys, lists, headings;
} FlatStacks;

/* The profile is the side AFTER. */
FlatStacks flat_stacks_of_profile(const Profile *profile, EventId event);
/* In these two, waits have headings, and frames have their lines and say whether fold.h leaves them out.
 * `never_folded` is a glob, or NULL. */
FlatStacks flat_stacks_in_detail(const Profile *profile, EventId event, const char *never_folded);
FlatStacks flat_stacks_of_diff(const Diff *diff, const Profile *before, const Profile *after);
void flat_stacks_deinit(FlatStacks *flat);

/* How many frames two stacks begin with in common. */
size_t flat_stacks_shared(const FlatStack *a, const FlatStack *b);
