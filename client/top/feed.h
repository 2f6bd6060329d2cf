/* Where the viewer's samples come from. One connection carries the live subscription, the one of the view on show, and
 * requests for history. Nothing here waits for a reply, and a lost connection is made again. */
#pragma once

#include "client/source/event-list.h"
#include "client/source/source.h"
#include "client/top/slice-buffer.h"

typedef enum StreamKind {
        STREAM_MAIN, /* the CPU samples: live, or all of a file or of a range */
        STREAM_PAST,
        STREAM_VIEW,
        STREAM_KINDS,
} StreamKind;

typedef struct Stream {
        const char *method; /* NULL while it is off */
        Packer params;
        int id;
        SliceBuffer buffer;
        Error error; /* its message is "" unless the request has failed */
} Stream;

typedef struct Feed {
        const Endpoint *endpoint;
        const Source *source;
        RowStore *store;
        uint64_t interval_ns;
        const EventList *events; /* to record in place of following the window; or NULL */
        uint64_t frequency, period;

        bool is_live;
        uint64_t window_ns;
        bool keeps_history;
        uint64_t oldest_ns; /* of the history, when the connection was made; 0 if it was empty */
        Connection *connection;
        uint64_t retry_ns; /* on the monotonic clock: when to connect again; 0 unless the connection is lost */
        Error disconnect_error;
        uint64_t received_ns; /* on the same clock: when the daemon last sent something */
        Pool cpu_numbers;     /* of several hosts */
        TimeRange
                memory_range; /* what the view's stream was asked for, if it is of memory; all zeroes for the present */
        uint64_t memory_ns;   /* on the monotonic clock: when it was answered, if that was of the present; or 0 */
        Stream streams[STREAM_KINDS];
} Feed;

/* The caller sets the first group of fields. A file or a range of the past is loaded at once. */
int feed_open(Feed *feed, Error *error);
void feed_deinit(Feed *feed);

/* Makes the view's stream a trace of EVENT_LOCK_WAIT or EVENT_OFF_CPU; NULL only stops it. */
void feed_trace(Feed *feed, const char *event);
/* Makes it the memory of this range, or with all zeroes of the command line's. That of the present is asked for again
 * once it is an interval old, if `refreshes`. */
void feed_follow_memory(Feed *feed, TimeRange range, bool refreshes);
void feed_stop(Feed *feed, StreamKind kind);
void feed_ask_past(Feed *feed, TimeRange range, uint64_t step_ns);
/* Drops all samples, and asks for the live ones again. */
void feed_restart(Feed *feed);

/* For how long a live feed has been silent, once that is well beyond its interval; else 0. */
uint64_t feed_silence_ns(const Feed *feed);

/* For how long to poll the connection, or -1. */
int feed_timeout_msec(const Feed *feed);
/* Takes what has come, or tries to connect again. Returns whether anything changed. */
bool feed_dispatch(Feed *feed);
