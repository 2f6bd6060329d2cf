/* Which samples a caller wants, and how finely. All zeroes asks for everything, in one span. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/array.h"
#include "proto/base/error.h"
#include "proto/base/macro.h"

#define QUERY_TERMS_MAX 1024
#define QUERY_GLOBS_MAX 32
#define QUERY_TEXT_MAX_BYTES 1024

typedef enum Filter {
        FILTER_PID,
        FILTER_TID,
        FILTER_TREE, /* a PID and its descendants */
        FILTER_UID,
        FILTER_PROCESS,
        FILTER_COMM,
        FILTER_UNIT,   /* a glob; ".service" is implied */
        FILTER_CGROUP, /* with its children */
        FILTER_DSO,    /* the innermost frame's module, by name or path */
        FILTER_SYM,    /* a glob, or a whole name, anywhere in the stack */
        FILTER_CPU,
        FILTER_EVENT,
        FILTER_MAX,
} Filter;

typedef struct Term {
        uint32_t number;
        char *text;
} Term;

typedef struct Query {
        uint64_t since_ns, until_ns; /* Unix time; 0 is open */
        uint64_t last_ns;            /* counted back from the end */
        uint64_t step_ns;            /* spans start at multiples of this; 0 is one span, 1 keeps them as they are */
        unsigned detail;
        bool kernel_only, user_only;
        bool innermost_suffices;       /* history may leave out callers, where that saves much time */
        bool compact;                  /* the answer may leave out columns that hold only 0 */
        bool with_exits;               /* the answer has a row for each process that has just exited, sampled or not */
        bool from_history;             /* even where the window holds the range, so that ranges add up exactly */
        ARRAY(Term) terms[FILTER_MAX]; /* a sample must match one term of each filter that has any */
} Query;

void query_deinit(Query *query);
void query_copy(Query *to, const Query *from);
/* Pass `number` or `text`, as filter_is_text() says. Fails beyond the limits above. */
int query_add(Query *query, Filter filter, uint32_t number, const char *text, Error *error);
/* Whether it picks among the busy samples, so that idle and hidden time mean nothing. Time, CPU and event do not. */
bool query_narrows(const Query *query);

const char *filter_name(Filter filter);
bool filter_is_text(Filter filter);
