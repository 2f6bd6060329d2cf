/* The samples on show: those of a reel that are in a range and in the selection, with their totals. When the range
 * moves, only the slices that enter or leave it are looked at, so a heartbeat costs the same however large the window
 * is. */
#pragma once

#include "client/top/settings.h"

typedef struct Scene Scene;

/* A sample that leaves the scene comes a second time, with its count and value negated. Unsigned sums wrap back. */
typedef void (*SampleVisitor)(void *userdata, const Scene *scene, const Sample *sample);

typedef struct CpuUse {
        uint64_t user, kernel; /* selected */
        uint64_t all_user, all_kernel, hidden, idle;
} CpuUse;

struct Scene {
        const Catalog *catalog;
        const Settings *settings;
        const Reel *reel;
        TimeRange range;
        EventId event; /* the totals are of this one */
        bool is_time;

        uint64_t user, kernel; /* selected: samples of time, else the bytes or events that they stand for */
        uint64_t n_samples, incomplete, value;
        uint64_t idle, hidden;
        Span span;
        ARRAY(CpuUse) cpus; /* by number */
        CpuUse any_cpu;     /* history forgets on which CPU a sample was taken */

        size_t n_entered, n_left; /* sample records, since scene_init() */
};

/* An empty scene, of the event called `event`, or for NULL of the reel's first. */
void scene_init(Scene *scene, const Catalog *catalog, const Settings *settings, const Reel *reel, const char *event);
void scene_deinit(Scene *scene);

/* `visit`, which may be NULL, gets the selected samples of every event that enter or leave. */
void scene_move(Scene *scene, TimeRange range, SampleVisitor visit, void *userdata);
/* Visits all the selected samples of the scene's event. */
void scene_visit(const Scene *scene, SampleVisitor visit, void *userdata);
/* The scene as a profile of its own, for code that is shared with other commands. This costs as much as the scene is
 * large. Its stacks have just their innermost frame. */
Profile *scene_to_profile(const Scene *scene);

/* Of the selection's busy samples, in percent. */
double scene_share(const Scene *scene, uint64_t count);
/* The time that one sample stands for. Like the next, it is 0 for an event that does not measure time. */
double scene_sample_ns(const Scene *scene);
/* 100 for each core. */
double scene_cpu_percent(const Scene *scene, uint64_t count);

/* A count of any event: of samples, of events, or as a size. */
void scene_add_amount(const Scene *scene, EventId event, Line *line, Style style, uint64_t count);
/* For a column "CPU%", which pane_list() renames for an event that is not time. */
void scene_add_cost(const Scene *scene, Line *line, Style style, uint64_t count);

static inline uint64_t scene_busy(const Scene *scene) {
        return scene->user + scene->kernel;
}
