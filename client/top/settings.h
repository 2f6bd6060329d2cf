/* What the user has chosen to see. Options and keys set the same fields. */
#pragma once

#include "client/top/focus.h"
#include "client/top/pattern.h"
#include "client/top/slice-buffer.h"

typedef enum Grouping {
        GROUP_THREAD,
        GROUP_PROCESS,
        GROUP_PROGRAM,
        GROUP_USER,
        GROUP_UNIT,
        GROUP_TREE,
        GROUP_MAX,
} Grouping;

typedef enum Calls {
        CALLS_GRAPH,
        CALLS_CALLEES,
        CALLS_CALLERS,
        CALLS_MAX,
} Calls;

typedef enum Space {
        SPACE_BOTH,
        SPACE_KERNEL,
        SPACE_USER,
} Space;

typedef struct Settings {
        Period period;
        Space space;
        Grouping grouping;
        Calls calls;
        bool per_cpu, fold_user, unfold;
        bool is_partial; /* the command line selects processes, so idle and hidden time are not known */
        bool is_local;   /* the samples are from this machine, so its user names apply */
        Focus focus;
        Pattern filter;
        SliceBuffer baseline; /* no slices if there is none */
} Settings;
