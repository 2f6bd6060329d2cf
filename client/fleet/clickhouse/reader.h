/* A profile from ClickHouse, which filters and sums. Names are then fetched for the rows of the answer alone. */
#pragma once

#include "client/base/http.h"
#include "proto/model/profile.h"
#include "proto/model/query.h"

/* How far a command needs processes told apart. The less it does, the more the server can sum. */
typedef enum Grain {
        GRAIN_ANY,     /* by process for a few hosts, and by program for many */
        GRAIN_PROCESS, /* with hosts and PIDs */
        GRAIN_PROGRAM,
} Grain;

/* The options that only a fleet has. */
typedef struct Fleet {
        HttpServer server; /* its URL is NULL without --fleet */
        Words labels;      /* "KEY=VALUE"; a host must have one value of each key */
        Grain grain;
        bool needs_no_frames, is_for_few_hosts;
} Fleet;

typedef struct FleetQuery {
        const Fleet *fleet;
        const Query *query;
        const Words *hosts; /* globs */
        const char *side;   /* as in HostFilter */
        bool side_is_excluded, by_host;
        uint64_t now_ns, timeout_ns;
} FleetQuery;

int fleet_load(const FleetQuery *asked, Profile **ret_profile, Error *error);
