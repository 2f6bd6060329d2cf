/* Accepts clients, and holds what their calls share. */
#pragma once

#include "daemon/serve/call.h"
#include "daemon/serve/listener.h"

struct Server {
        sd_event *event;
        const Config *config;
        Collector *collector;
        int (*reload)(void *userdata, Error *error);
        void *userdata;

        void *shared[INSTRUMENTS]; /* each instrument's state */
        Policy policy;
        uint64_t started_ns; /* CLOCK_BOOTTIME */
        Listener listener;
        sd_event_source *listening;
        Alarm listen_again;
        Accounts accounts;
        ARRAY(Worker *) workers;
        ARRAY(Peer *) peers;
        size_t n_attached;
};

/* The caller has set the first group of fields. It needs server_deinit() whether this fails or not. */
int server_init(Server *server, Error *error);
void server_deinit(Server *server);
/* Follows the configuration, and has the instruments do so. */
int server_configure(Server *server, Error *error);

/* The daemon is about to end, and has delivered all samples before this time. */
void server_flush(Server *server, uint64_t until_ns);

int server_attach_peer(Server *server, Peer *peer, Error *error);
void server_remove_peer(Server *server, Peer *peer);
