/* Stacks as a flame graph needs them: lists of functions from the outermost on, each list once, in sorted order. */
#pragma once

#include "client/analysis/diff.h"

typedef struct OutlineFunction {
        const char *name, *module;
        ModuleKind kind;
        bool is_heading;            /* no function, but a program, or the mark of stacks that have no root */
        const DiffFunction *change; /* in the outline of a Diff */
} OutlineFunction;

typedef struct OutlineStack {
        const uint32_t *functions; /* positions in Outline.functions */
        size_t n;                  /* never 0 */
        uint64_t values[SIDES];
} OutlineStack;

/* It points into what it was made from. */
typedef struct Outline {
        ARRAY(OutlineFunction) functions;
        ARRAY(OutlineStack) stacks;
        Pool function_keys, lists;
} Outline;

/* Each stack starts with its program, and its value is on the side AFTER. */
Outline outline_of_profile(const Profile *profile, EventId event);
/* Without programs, as a rebuilt one may have another name. */
Outline outline_of_diff(const Diff *diff, const Profile *before, const Profile *after);
void outline_deinit(Outline *outline);

/* How many functions two stacks begin with in common. */
size_t outline_stacks_share(const OutlineStack *a, const OutlineStack *b);
