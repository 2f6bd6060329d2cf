/* The one function to name for a program's time. */
#pragma once

#include "client/analysis/findings/usage.h"
#include "client/dictionary/dictionary.h"

typedef struct HotFunction {
        const char *name;   /* qualified; NULL if there is none */
        double share;       /* with all that it calls */
        const char *caller; /* the deepest that has nearly all the time, if `name` has not; or NULL */
        double caller_share;
        const char *module; /* with no `name`: the file whose unnamed code has `share`; or NULL */
} HotFunction;

/* The innermost named frame in the program's own code: not a library's, nor its interpreter's. Where that leaves no
 * more than `main`, as in a stripped program, a library's will do. NULL if no frame has a name. */
const char *own_function(const Profile *profile, const Sample *sample);

/* Of that code, as a share of the program's time in the stretch. */
HotFunction hot_own_function(const CpuUsage *usage, ProcessId process, Stretch stretch);
/* Of the kernel functions that the dictionary describes, as a share of the program's time in the kernel. */
HotFunction hot_kernel_function(const CpuUsage *usage, ProcessId process, Stretch stretch,
                                const Dictionary *dictionary);
