/* The thread that opens users' files. It shares nothing with the rest of the daemon but a socket, not even the table of
 * descriptors, since closing a file can hang as well as opening it. So it can be abandoned at any point. */
#pragma once

#include "daemon/base/job.h"
#include "daemon/broker/opener/roots.h"
#include "daemon/channel/channel.h"

typedef struct OpenerThread {
        Job job;
        void *owner;
        Channel channel; /* the event loop closes it, once the job is done */
        int files_fd;    /* descriptors are sent over this */
        Roots roots;
} OpenerThread;

/* The job's `run`. It returns when the other end of the channel is closed. */
void opener_thread_run(void *userdata);
