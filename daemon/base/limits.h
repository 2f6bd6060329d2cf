/* What clients may cost. docs/security.md repeats these, and proto/wire/wire.h has the limits of one request. */
#pragma once

#include "proto/base/clock.h"
#include "proto/base/macro.h"

/* What is charged to a user for as long as they hold it. */
typedef enum Resource {
        RESOURCE_CONNECTIONS,
        RESOURCE_SUBSCRIPTIONS,
        RESOURCE_MEASUREMENTS,
        RESOURCE_PERF_EVENTS,
        RESOURCE_TRACES,
        RESOURCE_OUTPUT_BYTES,
        RESOURCES,
} Resource;

#define CONNECTIONS_PER_USER 512
/* Past this many in all, a user gets only a few; past the most, only root gets any. */
#define CONNECTIONS_CROWDED 2048
#define CONNECTIONS_PER_USER_CROWDED 8
#define CONNECTIONS_MAX 4096

#define SUBSCRIPTIONS_PER_CONNECTION 16
#define SUBSCRIPTIONS_PER_USER 1024
#define SUBSCRIPTIONS_CROWDED 4096
#define SUBSCRIPTIONS_PER_USER_CROWDED 16

/* Recordings and counts that run at once, and the perf events that they hold. Root may have eight times as many. */
#define MEASUREMENTS_PER_USER 8
#define PERF_EVENTS_PER_USER 16384
#define PERF_EVENTS_OF_USERS 65536
#define MEASUREMENT_ROOT_FACTOR 8
#define RECORDING_EVENTS_MAX 8
#define COUNTING_EVENTS_MAX 64

/* Samples a second on each CPU, for all of a recording's events. The first is for those who see all. */
#define RECORDING_RATE_MAX 25000
#define RECORDING_RATE_PER_USER 10000
/* For each event, when an ordinary user records every CPU and so interrupts others. */
#define RECORDING_MACHINE_RATE_PER_USER 1000
#define RECORDING_HARDWARE_PERIOD_MIN 100

/* Of waits. Past the second in all, only root gets more. */
#define TRACES_PER_USER 4
#define TRACES_CROWDED 48

/* A connection gets no new reply or update while this much is unread. */
#define OUTPUT_PER_CONNECTION_BYTES (64 * KIB)
/* Nor does any of a user's connections while they have this much unread; or anything, when all users have the total. */
#define OUTPUT_PER_USER_BYTES (32 * MIB)
#define OUTPUT_TOTAL_BYTES (128 * MIB)
/* A connection that holds its user up like that, and has read nothing for this long, is closed. */
#define OUTPUT_STALL_NS (5 * NS_PER_SEC)

/* Work for one user takes at most one part in this many of the daemon's time, after a burst. Then it waits. */
#define QUERY_TIME_PARTS 2
#define QUERY_BURST_NS (10 * NS_PER_SEC)

/* Queries of the window that run at once, each for another user. */
#define QUERY_WORKERS_MAX 4

#define REQUEST_ID_MAX_BYTES 64
