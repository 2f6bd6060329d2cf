/* One measurement from its start to its end: a subscription that lasts until the workload or the watched processes have
 * exited, the time is up, or the user interrupts it. */
#pragma once

#include "client/source/connection.h"
#include "client/source/workload.h"

#define SESSION_STOP 1

typedef struct Session {
        Connection *connection;
        const char *method;
        Packer *params;

        Workload *workload;   /* optional; prepared, and released once the daemon has answered */
        uint64_t duration_ns; /* optional */
        const uint32_t *pids; /* optional: processes of this machine */
        size_t n_pids;

        /* Gets the reply, after the workload has started, and then each update. May return SESSION_STOP. */
        int (*take)(void *userdata, const msgpack_object *body, bool is_update, Error *error);
        void *userdata;

        /* Results. */
        uint64_t elapsed_ns;
        int signal; /* that interrupted it, or 0 */
} Session;

/* Waits for the workload to end even if the measurement has failed. */
int session_run(Session *session, Error *error);
