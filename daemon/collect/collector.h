/* The way of a sample through the daemon: out of the ring, past the process table and the resolver, and into the stream
 * of the instrument that took it.
 *
 * It works in rounds: at each tick, when the kernel asks, and when a client does. A round notes the time, reads every
 * side-band ring, and then handles only records that are older, so that each sample meets the mappings of its time. */
#pragma once

#include "daemon/base/config.h"
#include "daemon/collect/processes.h"
#include "proto/base/queue.h"

/* Beside STREAM_WINDOW, the streams whose numbers are fixed. */
#define STREAM_MEMORY 1
#define STREAM_WAITS 2

typedef struct Stream {
        void *userdata;
        /* The observation is borrowed: store_ref() keeps its parts. */
        void (*take)(void *userdata, const Observation *observation);
        void (*lose)(void *userdata, uint64_t time_ns, LossEntry loss);
        /* The rest are optional. Notes come at once, ahead of samples that are with the resolver. */
        void (*note)(void *userdata, const struct record_note *note);
        void (*fork)(void *userdata, ProcessRef parent, uint64_t time_ns);
        /* A round begins. The machine may have been suspended for some of the time since the last. */
        void (*round)(void *userdata, uint64_t now_ns, uint64_t slept_ns);
        /* About once a second; less often on an idle machine. */
        void (*tick)(void *userdata);
        /* In the place of `note`, for a note about a task. The thread is borrowed. */
        void (*task_note)(void *userdata, const struct record_task_note *note, ThreadRef thread);
        /* A CPU has worked for this long with no tick of any clock. */
        void (*stall)(void *userdata, uint64_t time_ns, uint32_t cpu, uint64_t length_ns);

        uint64_t opened_ns, n_lost;
} Stream;

/* A wait for all samples up to now to be kept and named. The owner sets the first four fields. */
typedef struct Sync {
        unsigned detail;
        void (*done)(void *userdata);
        void *userdata;
        bool skips_names;
        uint64_t time_ns; /* CLOCK_BOOTTIME: no older sample will come after `done` */
        uint64_t batch;
        bool names_are_late;
} Sync;

/* A sample whose user stack is with the resolver. */
typedef struct PendingSample {
        Observation observation;
        uint32_t stream, uid;
} PendingSample;

typedef struct CpuLosses {
        uint64_t n_dropped, n_skipped, n_throttled, throttled_ns;
        bool throttled_busy;
} CpuLosses;

typedef struct Collector {
        sd_event *event;
        Sampler *sampler;
        sd_event_source *ring_source;
        Timers timers;
        Timelines timelines;
        Processes processes;
        Stream streams[STREAMS_MAX];
        ARRAY(Sync *) syncs;
        uint64_t n_batches_asked, n_batches_done;

        Alarm round, tick;
        uint64_t round_ns, previous_round_ns;
        uint64_t slept_ns;  /* in suspend, since boot */
        PerfFork held_fork; /* whose parent is being read */
        uint64_t held_fork_ns;
        bool paused; /* in the middle of a round, until the resolver has caught up or /proc has been read */
        bool resolver_is_full;
        QUEUE(PendingSample) pending;
        uint64_t n_unwound; /* since the start, and delivered */

        CpuLosses *losses;
        uint64_t idle_checked_ns;
        uint64_t n_process_records_lost;
        uint64_t n_samples, ticked_ns; /* since the last tick, and its time */
} Collector;

/* It does not sample yet. */
int collector_new(sd_event *event, const Config *config, Collector **ret_collector, Error *error);
/* After every stream has been closed. Calls back nothing. */
void collector_free(Collector *collector);
void collector_configure(Collector *collector, const Config *config);
/* Starts the timers and the side-band records, or stops them with 0. */
int collector_set_frequency(Collector *collector, uint64_t frequency, Error *error);

static inline bool collector_is_sampling(const Collector *collector) {
        return collector->timers.cpus;
}

/* Does nothing while a round is paused. */
void collector_run_round(void *userdata);

/* `done` is never called from within this, and is called in the order of asking. The Sync must not move until then. One
 * that is already waiting starts over. */
void collector_sync(Collector *collector, Sync *sync);
void collector_cancel_sync(Collector *collector, Sync *sync);

/* A number that is neither fixed nor open, or -EBUSY. */
int collector_find_stream(const Collector *collector);
void collector_open_stream(Collector *collector, uint32_t number, const Stream *stream);
void collector_close_stream(Collector *collector, uint32_t number);
/* Asks for the name of a variable. The stream gets an observation with this value, no thread, and a user stack as
 * resolver_submit_variable() gives. */
int collector_locate(Collector *collector, uint32_t stream, uint32_t pid, uint64_t address, uint64_t value);

/* What `n_unwound` will be once every sample that has left the ring is delivered. */
static inline uint64_t collector_position(const Collector *collector) {
        return collector->n_unwound + queue_length(&collector->pending);
}

/* Between the collector's two files: the sampler's reader, and the resolver's hook. */
bool collector_take_record(void *userdata, const struct record_header *header);
void collector_take_unwound(void *userdata, const Unwound *unwound);
