/* A thread or process at the other end of a channel, as the event loop sees it. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/base/alarm.h"
#include "daemon/channel/channel.h"

typedef struct PartnerHooks {
        /* An error counts as hanging up. */
        int (*packet)(void *userdata, const Packet *packet);
        /* After each run of packets. */
        void (*quiet)(void *userdata);
        void (*hung_up)(void *userdata);
        void (*alarm)(void *userdata);
} PartnerHooks;

typedef struct Partner {
        Channel channel; /* its descriptor is -1 while there is no connection */
        const PartnerHooks *hooks;
        void *userdata;
        sd_event *event;
        sd_event_source *io;
        Alarm alarm;
} Partner;

void partner_init(Partner *partner, sd_event *event, const PartnerHooks *hooks, void *userdata);
void partner_deinit(Partner *partner);

/* Takes the descriptor. */
int partner_connect(Partner *partner, int fd);
void partner_disconnect(Partner *partner);
/* Writes what it can now, and the rest when it can. */
void partner_flush(Partner *partner);
/* Whether there is something to read, or an end. */
bool partner_has_spoken(const Partner *partner);

/* Whether the thread wants a CPU, as against waiting for something else. */
bool thread_is_runnable(pid_t tid);
