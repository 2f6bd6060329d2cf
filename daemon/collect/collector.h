/* The way of a sample through the daemon: out of the ring, past the process table and the resolver, and into the window
 * or another stream.
 *
 * It works in rounds: at each tick, when the kernel asks, and when a client does. A round notes the time, reads every
 * side-band ring, and then handles only records that are older, so that each sample meets the mappings of its time. */
#pragma once

#include "daemon/base/alarm.h"
#include "daemon/base/config.h"
#include "daemon/collect/figures.h"
#include "daemon/collect/processes.h"
#include "daemon/keep/window.h"

/* Where the samples of a recording or a trace go. */
typedef struct Stream {
        /* The observation is borrowed: store_ref() keeps its parts. */
        void (*take)(void *userdata, const Observation *observation);
        void (*lose)(void *userdata, Loss cause, uint64_t count);
        void *userdata;
        /* Only for a stream that has notes. They come at once, ahead of samples that are with the resolver. */
        void (*note)(void *userdata, const struct record_note *note);
} Stream;

/* A wait for all samples up to now to be kept and named. The owner sets the first three fields. */
typedef struct Sync {
        unsigned detail;
        void (*done)(void *userdata);
        void *userdata;
        uint64_t time_ns; /* CLOCK_BOOTTIME: no older sample will come after `done` */
        uint64_t batch;
        bool names_are_late;
} Sync;

typedef struct OpenStream {
        Stream stream;
        uint64_t opened_ns, n_lost;
} OpenStream;

/* A sample whose user stack is with the resolver. */
typedef struct Unfinished {
        Observation observation;
        uint32_t stream;
} Unfinished;

typedef struct CpuLosses {
        uint64_t n_dropped, n_skipped, throttled_ns;
        bool throttled_busy;
} CpuLosses;

typedef struct Collector {
        sd_event *event;
        Sampler *sampler;
        sd_event_source *ring_source;
        Timers timers;
        Store store;
        Processes processes;
        Figures figures;
        Window window;
        OpenStream streams[STREAMS_MAX];

        Alarm round, tick, read_proc;
        uint64_t round_ns, previous_round_ns;
        uint64_t slept_ns; /* in suspend, since boot */
        Bytes held;        /* a record that is out of the ring, but too new or refused by the resolver */
        bool paused;       /* in the middle of a round, until the resolver has caught up */
        ARRAY(Unfinished) unfinished;
        size_t n_finished;
        uint64_t n_unwound; /* since the start, and delivered */
        ARRAY(Sync *) syncs;
        uint64_t n_batches_asked, n_batches_done;

        CpuLosses *losses;
        uint64_t n_process_records_lost;
        uint64_t n_samples; /* since the start */
        uint64_t n_samples_ticked, ticked_ns;
} Collector;

/* It does not sample yet. */
int collector_new(sd_event *event, const Config *config, Collector **ret_collector, Error *error);
/* After every stream has been closed. Calls back nothing. */
void collector_free(Collector *collector);
/* Follows all settings but the frequency. */
void collector_configure(Collector *collector, const Config *config);
/* Empties the window, and drops the samples that have not reached it. */
int collector_set_frequency(Collector *collector, uint64_t frequency, Error *error);

int collector_set_sampling(Collector *collector, bool sampling, Error *error);

static inline bool collector_is_sampling(const Collector *collector) {
        return collector->timers.cpus;
}

/* `done` is never called from within this, and is called in the order of asking. The Sync must not move until then. */
void collector_sync(Collector *collector, Sync *sync);
void collector_cancel_sync(Collector *collector, Sync *sync);

/* Returns the stream's number, or -EBUSY. */
int collector_open_stream(Collector *collector, const Stream *stream);
void collector_close_stream(Collector *collector, uint32_t number);
/* Asks for the name of a variable. The stream gets an observation with this value, no actor, and a user stack as
 * resolver_submit_variable() gives. */
int collector_locate(Collector *collector, uint32_t stream, uint32_t pid, uint64_t address, uint64_t value);

/* What `n_unwound` will be once every sample that has left the ring is delivered. */
static inline uint64_t collector_position(const Collector *collector) {
        return collector->n_unwound + collector->unfinished.n - collector->n_finished;
}
