#include "daemon/serve/server.h"

#include <sys/socket.h>

#include "daemon/serve/worker.h"
#include "proto/base/log.h"

#define LISTEN_PAUSE_NS (100 * NS_PER_MSEC)

/* Takes all who wait: the queue is shared, so one at each turn would put a newcomer behind another user's every job. */
static int on_connection(sd_event_source *source, int listener_fd, uint32_t events, void *userdata) {
        Server *server = userdata;
        int fd = 0;

        for (int n = 0; n < SOMAXCONN && (fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;
             n++)
                peer_accept(server, fd);
        if (fd < 0 && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
                /* Out of descriptors or memory: asking again at once would only spin. */
                sd_event_source_set_enabled(source, SD_EVENT_OFF);
                alarm_set_after(&server->listen_again, LISTEN_PAUSE_NS);
        }
        return 0;
}

static void on_listen_again(void *userdata) {
        const Server *server = userdata;

        sd_event_source_set_enabled(server->listening, SD_EVENT_ON);
}

static int server_meet_demand(Server *server, Error *error) {
        int r = 0;

        for (InstrumentId id = 0; id < INSTRUMENTS && r >= 0; id++)
                if (instruments[id]->meet_demand)
                        r = instruments[id]->meet_demand(server->shared[id], server->n_attached > 0, error);
        return r;
}

/* The kernel goes on measuring with the rights that a call began with. */
static void peer_revoke(Peer *peer) {
        Access access = peer_access(peer);
        Error error;

        error_set(&error, EPERM, "denied", "permission denied: you no longer see the work of other users");
        for (size_t i = peer->calls.n; i > 0; i = MIN(i - 1, peer->calls.n)) {
                Call *call = peer->calls.items[i - 1];

                if ((call->charged[RESOURCE_MEASUREMENTS] || call->charged[RESOURCE_TRACES]) &&
                    !access_allows(&access, call->access.owner))
                        call_fail(call, &error);
        }
}

int server_configure(Server *server, Error *error) {
        server->policy = policy_load(server->config);
        ARRAY_FOREACH(peer, &server->peers)
                peer_revoke(*peer);

        int r = server_meet_demand(server, error);
        for (InstrumentId id = 0; id < INSTRUMENTS && r >= 0; id++)
                if (instruments[id]->configure)
                        r = instruments[id]->configure(server->shared[id], error);
        return r;
}

void server_flush(Server *server, uint64_t until_ns) {
        for (InstrumentId id = 0; id < INSTRUMENTS; id++)
                if (instruments[id]->flush)
                        instruments[id]->flush(server->shared[id], until_ns);
}

int server_init(Server *server, Error *error) {
        int r;

        server->started_ns = clock_now_ns(CLOCK_BOOTTIME);
        accounts_init(&server->accounts, server->event);
        alarm_init(&server->listen_again, server->event, on_listen_again, server);
        for (InstrumentId id = 0; id < INSTRUMENTS; id++)
                server->shared[id] = instruments[id]->create(server->collector, server->config);
        r = listener_open(&server->listener, server->config->socket, error);
        if (r < 0)
                return r;
        r = sd_event_add_io(server->event, &server->listening, server->listener.fd, EPOLLIN, on_connection, server);
        if (r < 0)
                return error_set(error, r, "socket", "cannot watch the socket: %m");
        return server_configure(server, error);
}

void server_deinit(Server *server) {
        if (!server->started_ns)
                return;
        server->listening = sd_event_source_disable_unref(server->listening);
        listener_close(&server->listener);
        while (server->peers.n > 0)
                peer_free(server->peers.items[server->peers.n - 1]);
        array_deinit(&server->peers);
        while (server->workers.n > 0)
                job_wait(&server->workers.items[0]->job, -1);
        array_deinit(&server->workers);
        for (InstrumentId id = INSTRUMENTS; id-- > 0;)
                instruments[id]->destroy(server->shared[id]);
        alarm_deinit(&server->listen_again);
        accounts_deinit(&server->accounts);
        server->started_ns = 0;
}

int server_attach_peer(Server *server, Peer *peer, Error *error) {
        server->n_attached += !EXCHANGE(peer->attached, true);
        return server_meet_demand(server, error);
}

void server_remove_peer(Server *server, Peer *peer) {
        Error error;

        array_remove_value(&server->peers, peer);
        server->n_attached -= peer->attached;
        if (peer->attached && server->listening && server_meet_demand(server, &error) < 0)
                log_error("%s", error.message);
}
