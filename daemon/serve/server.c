#include "daemon/serve/server.h"

#include <sys/socket.h>

#include "proto/base/clock.h"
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
        const Config *config = server->config;

        return collector_set_sampling(server->collector,
                                      !config->on_demand || config->keep_tracing || server->n_attached > 0, error);
}

int server_configure(Server *server, Error *error) {
        server->policy = policy_load(server->config);

        int r = server_meet_demand(server, error);
        return r < 0 ? r : tracer_keep(&server->tracer, server->config->keep_tracing, error);
}

int server_init(Server *server, Error *error) {
        int r;

        server->started_ns = clock_now_ns(CLOCK_BOOTTIME);
        server->inventory = (Inventory){ INVENTORY_PMUS };
        accounts_init(&server->accounts, server->event);
        alarm_init(&server->listen_again, server->event, on_listen_again, server);
        tracer_init(&server->tracer, server->collector);
        r = past_new(server->event, &server->past, error);
        if (r < 0)
                return r;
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
        tracer_deinit(&server->tracer);
        past_free(TAKE_PTR(server->past));
        alarm_deinit(&server->listen_again);
        probes_deinit(&server->probes);
        inventory_deinit(&server->inventory);
        accounts_deinit(&server->accounts);
        server->started_ns = 0;
}

int server_attach_peer(Server *server, Peer *peer, Error *error) {
        server->n_attached += !EXCHANGE(peer->attached, true);
        return server_meet_demand(server, error);
}

void server_remove_peer(Server *server, Peer *peer) {
        Error error;

        for (size_t i = server->peers.n; i-- > 0;)
                if (server->peers.items[i] == peer)
                        array_remove(&server->peers, i, 1);
        server->n_attached -= peer->attached;
        if (peer->attached && server->listening && server_meet_demand(server, &error) < 0)
                log_error("%s", error.message);
}
