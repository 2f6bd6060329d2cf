/* Stacks as a flame graph needs them: lists of functions from the outermost on, each list once, in sorted order. */
#pragma once

#include "client/analysis/diff.h"

typedef struct FlatFunction {
        const char *name, *module;
        ModuleKind kind;
        bool is_heading;            /* no function, but a program, or the mark of stacks that have no root */
        const DiffFunction *change; /* in the stacks of a Diff */
} FlatFunction;

typedef struct FlatStack {
        const uint32_t *functions; /* positions in FlatStacks.functions */
        size_t n;                  /* never 0 */
        uint64_t values[SIDES];
} FlatStack;

/* It points into what it was made from. */
typedef struct FlatStacks {
        ARRAY(FlatFunction) functions;
        ARRAY(FlatStack) stacks;
        Pool function_keys, lists;
} FlatStacks;

/* Each stack starts with its program, and its value is on the side AFTER. */
FlatStacks flat_stacks_of_profile(const Profile *profile, EventId event);
/* Without programs, as a rebuilt one may have another name. */
FlatStacks flat_stacks_of_diff(const Diff *diff, const Profile *before, const Profile *after);
void flat_stacks_deinit(FlatStacks *flat);

/* How many functions two stacks begin with in common. */
size_t flat_stacks_shared(const FlatStack *a, const FlatStack *b);
