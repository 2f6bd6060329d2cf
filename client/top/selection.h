/* The samples on show: those of a slice buffer that are in a range and match the settings, with their totals. When the
 * range moves, only the slices that enter or leave it are looked at, so a heartbeat costs the same however large the
 * window is. */
#pragma once

#include "client/top/settings.h"

typedef struct Selection Selection;

/* A sample that leaves the selection comes a second time, with its count and value negated. Unsigned sums wrap back. */
typedef void (*SampleVisitor)(void *userdata, const Selection *selection, const Sample *sample);

typedef struct CpuUse {
        uint64_t user, kernel; /* selected */
        uint64_t all_user, all_kernel, hidden, idle;
} CpuUse;

struct Selection {
        const RowStore *store;
        const Profile *rows; /* the store's */
        const Settings *settings;
        const SliceBuffer *buffer;
        TimeRange range;
        EventId event; /* the totals are of this one */
        bool is_time;

        uint64_t user, kernel; /* selected: samples of time, else the bytes or events that they stand for */
        uint64_t n_samples, incomplete, value;
        uint64_t idle, hidden;
        Span span;
        ARRAY(CpuUse) cpus; /* by number */
        CpuUse any_cpu;     /* history forgets on which CPU a sample was taken */

        size_t n_entered, n_left; /* sample records, since selection_init() */
};

/* An empty selection, of the event called `event`, or for NULL of the buffer's first. */
void selection_init(Selection *selection, const RowStore *store, const Settings *settings, const SliceBuffer *buffer,
                    const char *event);
void selection_deinit(Selection *selection);

/* `visit`, which may be NULL, gets the selected samples of every event that enter or leave. */
void selection_move(Selection *selection, TimeRange range, SampleVisitor visit, void *userdata);
/* Visits the selected samples of every event in `range`, and leaves the selection where it is. */
void selection_visit(const Selection *selection, TimeRange range, SampleVisitor visit, void *userdata);
/* The selection as a profile of its own, for code that is shared with other commands. This costs as much as the
 * selection is large. Its stacks have just their innermost frame. */
Profile *selection_to_profile(const Selection *selection);

/* Of the selection's busy samples, in percent. */
double selection_share(const Selection *selection, uint64_t count);
/* The time that one sample stands for. Like the next, it is 0 for an event that does not measure time. */
double selection_sample_ns(const Selection *selection);
/* 100 for each core. */
double selection_cpu_percent(const Selection *selection, uint64_t count);

/* A count of any event: of samples, of events, or as a size. */
void selection_add_amount(const Selection *selection, EventId event, Line *line, Style style, uint64_t count);
/* For a column "CPU%", which pane_list() renames for an event that is not time. */
void selection_add_cost(const Selection *selection, Line *line, Style style, uint64_t count);

static inline uint64_t selection_busy(const Selection *selection) {
        return selection->user + selection->kernel;
}
