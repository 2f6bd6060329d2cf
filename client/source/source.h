/* Where a command's profile comes from, and which part of it: the selection options that every reader shares. */
#pragma once

#include "client/base/options.h"
#include "client/fleet/clickhouse/reader.h"
#include "client/source/connection.h"
#include "proto/model/profile.h"
#include "proto/model/query.h"
#include "proto/wire/archive.h"

#define DEFAULT_RECORDING "profile.cpuprof"

/* All zeroes is the whole live window. Before loading, the command sets the query's step and adds to its detail. */
typedef struct Source {
        const char *input; /* -i FILE, or NULL for the daemon */
        Words inputs;      /* every -i, of which `input` is the first */
        Fleet fleet;
        HostFilter hosts;
        bool by_host; /* the command tells hosts apart */
        Query query;
        bool strict;
        unsigned optional_detail;  /* taken too, where the source has it */
        unsigned max_steps;        /* if not 0, a daemon's range is asked for in at most this many steps */
        const char *since, *until; /* as typed */
} Source;

void source_deinit(Source *source);
OptionGroup source_options(Source *source);

/* The shortest step that history keeps and that cuts this length of time into at most `max_steps`. */
uint64_t source_step_ns(uint64_t length_ns, unsigned max_steps);

/* Whether it is a file or a fleet, and no daemon is asked. */
static inline bool source_is_stored(const Source *source) {
        return source->input || source->fleet.server.url;
}

/* perf would read the recording in this folder. So if there is one, and no -i, this says how to. */
void source_mention_recording(const Source *source);

/* A connection to the daemon, or to all the hosts as one. */
int source_connect(const Source *source, const Endpoint *endpoint, bool may_start_daemon, Connection **ret_connection,
                   Error *error);

/* The sum of every file and host. Where the range asked for is not wholly held, the profile gets a "gap" warning that
 * says what is. */
int source_load(const Source *source, const Endpoint *endpoint, Profile **ret_profile, Error *error);
/* The same from a daemon that is already connected, with no subscription. */
int source_fetch(const Source *source, Connection *connection, Profile **ret_profile, Error *error);
/* The same from `input` alone, with what the file says of itself. `ret_info` may be NULL. */
int source_read(const Source *source, Profile **ret_profile, ArchiveInfo *ret_info, Error *error);

/* The files or the fleet, in a few allocated words; "" if there are none. */
char *source_name(const Source *source);
/* One allocated line: the file if any, the range really used, and the number of samples. */
char *source_describe(const Source *source, const Profile *profile, EventId event);

/* The lines with which a text report names its source, range and selection, and what it lacks. */
void source_print_heading(const Source *source, const Profile *profile, FILE *file);
