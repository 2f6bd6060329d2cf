/* A profile as tables of rows, before any of it is printed. */
#pragma once

#include "client/analysis/call-tree.h"
#include "client/commands/report/keys.h"

/* The least share of a branch in a call graph, unless --percent-limit gives one. */
#define GRAPH_DEFAULT_MIN_PERCENT 0.5

typedef enum Children {
        CHILDREN_SHOWN,
        CHILDREN_FIRST, /* rows are ordered and limited by them */
        CHILDREN_HIDDEN,
} Children;

typedef struct Layout {
        SortKeys keys;
        Children children;
        uint64_t max_rows;   /* in each section; 0 is no limit */
        double min_percent;  /* negative if not given */
        uint64_t every_ns;   /* 0, or the step of a time series */
        bool totals_only;    /* a series of whole intervals; the rows only name what was hottest */
        bool needs_self;     /* leave out the rows that have only children */
        bool graph;          /* a call graph below each row */
        bool qualified;      /* functions go by their qualified names */
        bool for_people;     /* as in KeyFinder */
        const char *callers; /* a function's name or a glob: the rows are its direct callers, not all functions */
        const char *callees;
        uint64_t lifetime_ns; /* of the selected processes, if they lived for only a part of the range; else 0 */
} Layout;

typedef struct Row {
        StackCost cost;
        Cost rank;    /* its self or its total: what rows are ordered by */
        uint32_t key; /* in Report.keys */
        CallId graph; /* 0 if it has none */
} Row;

typedef enum Relation {
        RELATION_NONE,
        RELATION_CALLERS,
        RELATION_CALLEES
} Relation;

/* One table: of one event, in the whole range or in one interval. */
typedef struct Section {
        Scale scale;
        Span span;
        uint64_t kernel_samples;
        ARRAY(Row) rows;
        size_t n_left_out;
        Relation relation;
        CallId graph; /* with a relation: the function's own node */
} Section;

typedef struct Report {
        const Layout *layout;
        Profile *profile;
        ARRAY(Section) sections; /* by event, then by time. A gap in a series is a section that covers no time */
        FrameSymbols symbols;
        CallTree graphs;
        Pool keys; /* each is a value for every one of the layout's keys */
} Report;

/* Fails with "not-found" if no stack has the function whose callers or callees are asked for. */
int report_build(Report *report, const Layout *layout, Profile *profile, Error *error);
void report_deinit(Report *report);

static inline const uint32_t *report_values(const Report *report, const Row *row) {
        return pool_get(&report->keys, row->key);
}

static inline double layout_graph_min_percent(const Layout *layout) {
        return layout->min_percent < 0 ? GRAPH_DEFAULT_MIN_PERCENT : layout->min_percent;
}
