/* The executable mappings of a process. */
#pragma once

#include "daemon/broker/source.h"

typedef struct Mapping {
        uint64_t start, end, offset;
        Source *source; /* NULL for anonymous memory */
} Mapping;

/* The mappings at one time. A fork shares it, and so do the stacks that wait to be unwound; a change makes a copy. */
typedef struct Layout {
        Resolver *resolver;
        unsigned n_references;
        uint64_t id;
        uint64_t sent_epoch;    /* of Files, when the child was told of it as it is; or 0 */
        uint64_t started_epoch; /* when its files began to be opened */
        bool ever_sent;
        ARRAY(Mapping) mappings; /* in order */
} Layout;

struct Space {
        Resolver *resolver;
        unsigned n_references;
        uint64_t id;
        pid_t pid;
        bool ended;
        bool has_runtime; /* the child keeps state for it */
        bool is_admitted; /* by the reader */
        bool has_program; /* the first file that exec maps */
        Layout *layout;
        File *perf_map;
        struct process_hint hint; /* as last given */
};

Space *space_ref(Space *space);

Layout *layout_ref(Layout *layout);
void layout_unref(Layout *layout);
/* Starts to open its files. Returns true once that is done, and the child has been told of it. */
bool layout_prepare(Layout *layout, const Space *space, const struct record_task *task);
