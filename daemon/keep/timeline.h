/* Where every instrument keeps its samples. A timeline is a row of segments of at most a second, and a segment has a
 * part for each owner. The window is one timeline; each recording and trace has another, for what its client has not
 * read yet. Times are CLOCK_BOOTTIME, which no clock step moves, and become Unix time on export.
 *
 * A part is sealed while a snapshot shares it, and later samples go to a new one. All timelines have one limit on their
 * size, past which the user who holds the most loses their oldest part, and nobody else loses anything. */
#pragma once

#include "daemon/keep/store.h"
#include "proto/base/parse.h"

#define ENTRY_NO_CPU UINT16_MAX
#define TIMELINE_EVENTS_MAX 8

/* Ticks of a recording's clock that fell on other users' threads. They are counted like losses. */
#define LOSS_HIDDEN LOSS_MAX

/* One sample, ready to keep. */
typedef struct Observation {
        uint64_t time_ns;
        uint64_t value;
        uint32_t cpu;
        ThreadStack stack;
} Observation;

typedef struct Entry {
        uint32_t offset_ns; /* from the start of the segment */
        ThreadRef thread;
        StackRef kernel_stack, user_stack;
        uint16_t cpu;
        uint8_t cut, event;
} Entry;

typedef struct LossEntry {
        uint32_t offset_ns;
        uint16_t cpu;
        uint8_t cause, event;
        uint64_t count;
} LossEntry;

/* As a ProcessTotal. */
typedef struct ProcessEntry {
        uint32_t offset_ns;
        ProcessRef process;
        uint32_t cgroup; /* in Timelines.cgroups */
        uint32_t limit_millicores, forks;
        uint64_t throttled_ns;
} ProcessEntry;

typedef struct Part {
        unsigned refs;
        uint32_t uid;        /* who pays for it */
        uint32_t owner;      /* who may see it, as Process.owner */
        bool is_shed;        /* its samples are only counted, as losses */
        size_t weight_bytes; /* its entries, and the stacks that they were the first to hold */
        ARRAY(Entry) entries;
        Bytes payloads; /* one for each entry */
        ARRAY(LossEntry) losses;
        ARRAY(ProcessEntry) processes;
} Part;

/* The machine's figures for each nanosecond, in the order of a Span's. */
typedef struct Rates {
        double of[SPAN_FIGURES];
} Rates;

typedef struct Segment {
        uint64_t start_ns, end_ns;
        uint32_t cpus; /* those that a clock sampled throughout: a list in Timelines.cpu_lists */
        Rates rates;
        ARRAY(Part *) parts;
} Segment;

typedef ARRAY(Segment) Segments;

typedef struct Export Export;
typedef struct Range {
        uint64_t start_ns, end_ns;
} Range;

/* What an instrument keeps with each entry. Without a payload, a sample is worth one tick of its event. */
typedef struct EntryFormat {
        size_t payload_bytes;
        size_t n_stacks;    /* a payload starts with this many ThreadStacks, which it holds references to */
        bool has_durations; /* an entry that is later than a range may have begun in it */
        bool has_readings;  /* each segment has all of its gauges, so a span takes only those of its last */
        /* On a worker: completes the sample from the payload, or returns false to leave it out. */
        bool (*export)(Export *export, Range range, const void *payload, Sample *sample);
} EntryFormat;

typedef struct Timeline Timeline;

/* What all timelines share. */
typedef struct Timelines {
        Store store;
        uint64_t max_bytes;
        uint64_t unix_offset_ns; /* added to a boot time; segments end at whole Unix seconds */
        uint64_t window_ns;      /* how far back a query reaches, unless it asks history */
        Rates rates;             /* the latest */
        Pool cpu_lists, cgroups;
        ARRAY(Timeline *) all;
} Timelines;

struct Timeline {
        Timelines *shared;
        const EntryFormat *format;
        uint64_t start_ns, end_ns;
        uint64_t sealed_ns;  /* snapshots have reached this far */
        uint32_t cpus;       /* for the segments to come */
        size_t weight_bytes; /* of its segments and parts */
        Segments segments;   /* oldest first; nothing was sampled in a gap between two */
};

void timelines_deinit(Timelines *shared);
/* Sets the machine's figures for the time of `span`, and for what follows until the next call. */
void timelines_set_figures(Timelines *shared, const Span *span);

/* Whether the user holds more than there is for all. What holds stacks outside a timeline must then take no more. */
static inline bool timelines_user_is_full(const Timelines *shared, uint32_t uid) {
        const MemoryUsage *usage = table_get(&shared->store.usage, &uid);

        return usage && usage->size_bytes > shared->max_bytes;
}

/* It must not move. */
void timeline_init(Timeline *timeline, Timelines *shared, const EntryFormat *format, uint64_t start_ns);
/* All zeroes can be given to this. */
void timeline_deinit(Timeline *timeline);

void timeline_set_cpus(Timeline *timeline, const CpuList *cpus);
/* Extends it, as time that was sampled. Setting `end_ns` instead leaves a gap. */
void timeline_advance(Timeline *timeline, uint64_t end_ns);
/* Extends it by one segment, of any length. */
void timeline_add_segment(Timeline *timeline, Range range);
/* Frees the segments that start at this time or later. */
void timeline_retract(Timeline *timeline, uint64_t end_ns);
/* Starts it at this time instead, and frees the segments that end by then. */
void timeline_trim(Timeline *timeline, uint64_t start_ns);

/* A time that is in no segment goes to the nearest, unless it is before the timeline's start. */
void timeline_add(Timeline *timeline, unsigned event, const Observation *observation, const void *payload);
void timeline_add_loss(Timeline *timeline, uint64_t time_ns, LossEntry loss);
/* `cgroup` may be NULL. A time that snapshots have passed is moved up, so that subscribers and history miss nothing. */
void timeline_add_process(Timeline *timeline, uint64_t time_ns, ProcessEntry entry, const char *cgroup);

void segment_release(Segment *segment);

static inline ThreadStack entry_stack(const Entry *entry) {
        return (ThreadStack){ entry->thread, entry->kernel_stack, entry->user_stack, entry->cut };
}
