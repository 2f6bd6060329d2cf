/* A thread or process at the other end of a channel, as the event loop sees it. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/alarm.h"
#include "daemon/resolve/channel.h"

typedef struct WorkerHooks {
        /* An error counts as hanging up. */
        int (*packet)(void *userdata, const Packet *packet);
        /* After each run of packets. */
        void (*quiet)(void *userdata);
        void (*hung_up)(void *userdata);
        void (*alarm)(void *userdata);
} WorkerHooks;

typedef struct Worker {
        Channel channel; /* its descriptor is -1 while there is no connection */
        const WorkerHooks *hooks;
        void *userdata;
        sd_event *event;
        sd_event_source *io;
        Alarm alarm;
} Worker;

void worker_init(Worker *worker, sd_event *event, const WorkerHooks *hooks, void *userdata);
void worker_deinit(Worker *worker);

/* Takes the descriptor. */
int worker_connect(Worker *worker, int fd);
void worker_disconnect(Worker *worker);
/* Writes what it can now, and the rest when it can. */
void worker_flush(Worker *worker);
/* Whether there is something to read, or an end. */
bool worker_has_spoken(const Worker *worker);

/* Whether the thread wants a CPU, as against waiting for something else. */
bool thread_is_runnable(pid_t tid);
