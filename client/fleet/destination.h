/* Where `push` sends history. Each kind is a file here, an option in commands/push.c and a row in its table. */
#pragma once

#include "client/base/http.h"
#include "proto/model/profile.h"

typedef struct Destination Destination;

/* The settings of one `push`, and what its destination keeps between calls. */
typedef struct Push {
        const Destination *destination;
        HttpServer server;
        const char *host; /* in place of the daemon's own name; may be NULL */
        Words labels;     /* "KEY=VALUE" */
        const char *cluster, *state_dir, *tenant;
        uint64_t interval_ns, retention_ns;
        bool once, cmdlines;

        Http *http;
        void *state;
} Push;

/* One host's sums over one period. It has no thread IDs, and no command lines or titles unless they were asked for. */
typedef struct Slice {
        const Profile *profile;
        uint64_t start_ns,
                length_ns; /* the period: it starts at a multiple of its length, and holds the profile's range */
        bool is_memory;
        bool is_summary; /* the same samples have been sent in shorter periods */
} Slice;

struct Destination {
        /* -EBADMSG means that the server will never take this slice, which is then reported as a gap. After any other
         * failure it is sent again later. */
        int (*send)(Push *push, const Slice *slice, Error *error);

        /* The rest is for a store, which keeps one version of each period. It is also sent memory and summaries, and a
         * period again once there is more of it. For any other destination, a file holds how far it has been sent. */

        /* Called first, and after each failure. Gives the end of what the store has of this host, or 0. */
        int (*resume)(Push *push, const char *host, uint64_t *ret_end_ns, Error *error);
        /* Until then, send() may keep slices back. */
        int (*commit)(Push *push, Error *error);
        void (*release)(Push *push);
};

extern const Destination clickhouse_destination, otlp_destination, pyroscope_destination;
