/* A channel to a thread or a process, on the event loop, with a timer for noticing that the other end has stalled. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/base/alarm.h"
#include "daemon/channel/channel.h"

typedef struct WatchHooks {
        /* An error counts as a disconnection. */
        int (*packet)(void *userdata, const Packet *packet);
        /* After each batch of packets, and after each of the next two. */
        void (*finished)(void *userdata);
        void (*disconnected)(void *userdata);
        void (*alarm)(void *userdata);
} WatchHooks;

typedef struct ChannelWatch {
        Channel channel; /* its descriptor is -1 while there is no connection */
        const WatchHooks *hooks;
        void *userdata;
        sd_event *event;
        sd_event_source *io;
        Alarm alarm;
} ChannelWatch;

void watch_init(ChannelWatch *watch, sd_event *event, const WatchHooks *hooks, void *userdata);
void watch_deinit(ChannelWatch *watch);

/* Takes the descriptor. */
int watch_connect(ChannelWatch *watch, int fd);
void watch_disconnect(ChannelWatch *watch);
/* Writes what it can now, and the rest when it can. */
void watch_flush(ChannelWatch *watch);

/* Whether the thread wants a CPU, as against waiting for something else. */
bool thread_is_runnable(pid_t tid);
