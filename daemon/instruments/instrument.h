/* An instrument is one way to take samples: its BPF programs, and how it starts and stops for a caller. Each writes to
 * timelines and is read through snapshots, so retention, access, quotas and export are not its concern. */
#pragma once

#include "daemon/base/limits.h"
#include "daemon/collect/collector.h"
#include "daemon/keep/history/history.h"

typedef struct Instrument Instrument;

/* One caller's use of an instrument. */
typedef struct Session {
        void *shared; /* the instrument's, from `create` */
        Access access;
        pid_t caller_pid;
        const Query *query;
        uint64_t read_ns; /* CLOCK_BOOTTIME: where the last snapshot ended, or where the first starts; or 0 */

        /* These are for `open` to set. */
        void *state;
        size_t costs[RESOURCES];
        History *history; /* if its samples reach further back than the window */
} Session;

/* What an answer holds that is in no timeline. It is made and freed on the event loop, and added on the worker. */
typedef struct Supplement Supplement;
struct Supplement {
        int (*add)(Supplement *supplement, const Access *access, const Query *query, Profile *profile, Error *error);
        void (*free)(Supplement *supplement);
};

/* Only `create`, `destroy`, `open` and `read` are needed. All but `load` run on the event loop. */
struct Instrument {
        void *(*create)(Collector *collector, const Config *config);
        void (*destroy)(void *shared);
        /* Follows the configuration that it was created with. */
        int (*configure)(void *shared, Error *error);
        /* Comes before each `configure`, and tells when the first client has asked for samples or the last has gone. */
        int (*meet_demand)(void *shared, bool has_clients, Error *error);
        /* The daemon is about to end, and has delivered all samples before this time. */
        void (*flush)(void *shared, uint64_t until_ns);
        /* Adds its keys to the reply to `status`. */
        void (*pack_status)(const void *shared, Packer *packer);

        /* Checks a request and states its costs. `close` follows, whether this fails or not. */
        int (*open)(Session *session, const msgpack_object *params, Error *error);
        /* Loading BPF takes a while, so it is done on a worker: one at a time, and only if the first says so. */
        bool (*needs_load)(const void *shared);
        int (*load)(void *shared, Error *error);
        /* Follows every load, and its `start` if the caller is still there: frees what that has not taken. */
        void (*end_load)(void *shared);
        int (*start)(Session *session, Error *error);
        /* Comes before each wait for the samples on their way. Returns false to be asked again shortly. */
        bool (*prepare)(Session *session);
        /* The samples from `read_ns` up to `now_ns`; or, the first time, those of the query's range. */
        Snapshot *(*read)(Session *session, uint64_t now_ns);
        Supplement *(*supplement)(Session *session);
        void (*close)(Session *session);
        bool starts_empty; /* its first answer is sent at once, and has no samples */
};

typedef enum InstrumentId {
        INSTRUMENT_CPU,
        INSTRUMENT_EVENTS,
        INSTRUMENT_WAITS,
        INSTRUMENT_MEMORY,
        INSTRUMENT_HEAP,
        INSTRUMENTS,
} InstrumentId;

extern const Instrument instrument_cpu, instrument_events, instrument_heap, instrument_memory, instrument_waits;

/* They are created and configured in this order, and destroyed in the reverse. */
static const Instrument *const instruments[INSTRUMENTS] __attribute__((unused)) = {
        [INSTRUMENT_CPU] = &instrument_cpu,     [INSTRUMENT_EVENTS] = &instrument_events,
        [INSTRUMENT_WAITS] = &instrument_waits, [INSTRUMENT_MEMORY] = &instrument_memory,
        [INSTRUMENT_HEAP] = &instrument_heap,
};
