/* What the user has narrowed the views to: a stack of steps, all of which a sample must match. */
#pragma once

#include "client/top/line.h"
#include "proto/model/matcher.h"

#define FOCUS_STEPS_MAX 16

/* One thing that can be chosen. */
typedef struct FocusTarget {
        Filter filter;
        uint32_t number;  /* if the filter takes one */
        const char *name; /* what a text filter matches, whole; else only a label */
        StringId host;    /* of a process or thread, among several; else 0 */
} FocusTarget;

typedef struct FocusStep {
        Query query;
        StringId host;
        char *label;
} FocusStep;

/* All zeroes takes everything. */
typedef struct Focus {
        FocusStep steps[FOCUS_STEPS_MAX];
        size_t n;
} Focus;

typedef struct FocusMatcher {
        Matcher steps[FOCUS_STEPS_MAX];
        const Profile *profile;
        StringId host; /* 0 is any */
        size_t n;
} FocusMatcher;

void focus_deinit(Focus *focus);
/* Returns 1; or 0 if that is a step already. */
int focus_narrow(Focus *focus, const FocusTarget *target, Error *error);
void focus_widen(Focus *focus); /* by its last step, which must be there */

/* "process xz (712) › function lzma_code", after the terms that `query` has from the command line. */
void focus_describe(const Focus *focus, const Query *query, Line *line);

/* It holds until `profile` grows. */
void focus_matcher_init(FocusMatcher *matcher, const Focus *focus, const Profile *profile);
void focus_matcher_deinit(FocusMatcher *matcher);
bool focus_matcher_takes(FocusMatcher *matcher, const Sample *sample);
