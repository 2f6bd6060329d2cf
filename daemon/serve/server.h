/* Accepts clients, and holds what their calls share. */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/instruments/events/probes.h"
#include "daemon/instruments/waits/tracer.h"
#include "daemon/keep/history/history.h"
#include "daemon/serve/listener.h"
#include "daemon/serve/past.h"
#include "daemon/serve/peer.h"

struct Server {
        sd_event *event;
        const Config *config;
        Collector *collector;
        History *history;
        int (*reload)(void *userdata, Error *error);
        void *userdata;

        Policy policy;
        uint64_t started_ns; /* CLOCK_BOOTTIME */
        Listener listener;
        sd_event_source *listening;
        Alarm listen_again;
        Accounts accounts;
        Past *past;
        Inventory inventory;
        Probes probes;
        Tracer tracer;
        ARRAY(Peer *) peers;
        size_t n_attached;
};

/* The caller has set the first group of fields. It needs server_deinit() whether this fails or not. */
int server_init(Server *server, Error *error);
void server_deinit(Server *server);
/* Follows the configuration, and starts or stops the sampler as it says. */
int server_configure(Server *server, Error *error);

int server_attach_peer(Server *server, Peer *peer, Error *error);
void server_remove_peer(Server *server, Peer *peer);
