/* One job at a time on a thread of its own, so that the event loop never waits for a disk. A job shares nothing with
 * the loop while it runs: it is handed copies, and `done` takes the results over. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <systemd/sd-event.h>

typedef void WorkerStep(void *userdata);

/* All zeroes can be given to worker_deinit(). */
typedef struct Worker {
        WorkerStep *run;  /* on the thread */
        WorkerStep *done; /* on the event loop */
        void *userdata;

        sd_event_source *source;
        int event_fd;
        pthread_t thread;
        bool busy;
} Worker;

/* It must not move. */
int worker_init(Worker *worker, sd_event *event, WorkerStep *run, WorkerStep *done, void *userdata);
/* Waits for the thread, and does not call `done`. */
void worker_deinit(Worker *worker);

int worker_start(Worker *worker);
/* Waits for the job, if there is one, and calls `done`; or gives up after this long, unless that is negative. */
void worker_wait(Worker *worker, int timeout_msec);
