/* The part of a call that runs on a thread, so that neither sampling nor other clients wait for it. */
#pragma once

#include <stdatomic.h>

#include "daemon/base/job.h"
#include "daemon/serve/call.h"

/* The first member of an allocated structure, whose owner sets the first three fields. */
struct Worker {
        int (*run)(Worker *worker, Error *error);   /* on the thread */
        void (*finish)(Worker *worker, Call *call); /* if `run` succeeded and the call is still there; else it fails */
        void (*release)(Worker *worker);            /* optional; comes last in any case, before free() */

        bool is_brief; /* optional: a thread would cost more than the work, so it is done at once */
        atomic_bool cancelled;
        Server *server;
        Call *call; /* NULL once it has gone */
        Account *account;
        Lane lane;
        uint64_t started_ns;
        Job job;
        int result;
        Error error;
};

/* From a step of the call, in that step's lane. It takes the worker. */
void worker_start(Worker *worker, Call *call);
/* The call has gone. */
void worker_cancel(Worker *worker);
