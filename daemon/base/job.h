/* The daemon's one way to do what takes long or can hang: on a thread, whose end the event loop is told of. A job
 * shares nothing that can change with the loop. It is handed copies or sealed data, and `done` takes the results over.
 *
 * A thread cannot be stopped. To give up on one, leave the Job where it is, and have `done` only free it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <systemd/sd-event.h>

typedef void JobStep(void *userdata);

/* The owner sets the first three fields. */
typedef struct Job {
        JobStep *run;  /* on the thread */
        JobStep *done; /* on the event loop; it may free the Job, or start it again. Optional */
        void *userdata;

        bool is_running;
        sd_event_source *source;
        int event_fd;
        pthread_t thread;
} Job;

/* The Job must not move until `done`, which is not called if this fails. With no event loop, job_wait() must follow. */
int job_start(Job *job, sd_event *event);
/* Waits for a running job and calls `done`; or gives up after this long, unless that is negative, and returns false. */
bool job_wait(Job *job, int timeout_msec);
/* For what nobody needs the end of. If there can be no thread, it is done at once. */
void job_detach(void *(*run)(void *userdata), void *userdata);
