#include "daemon/serve/peer.h"

#include <sys/socket.h>

#include "daemon/serve/call.h"
#include "daemon/serve/server.h"
#include "proto/base/memory.h"

void peer_free(Peer *peer) {
        while (peer->calls.n > 0)
                call_free(peer->calls.items[peer->calls.n - 1]);
        account_unqueue(peer->account, &peer->next_request);
        account_refund(peer->account, RESOURCE_OUTPUT_BYTES, peer->output.n);
        account_refund(peer->account, RESOURCE_CONNECTIONS, 1);
        server_remove_peer(peer->server, peer);

        alarm_deinit(&peer->stall);
        sd_event_source_disable_unref(peer->source);
        close(peer->fd);
        wire_reader_deinit(&peer->input);
        array_deinit(&peer->output);
        array_deinit(&peer->calls);
        array_deinit(&peer->credentials.groups);
        free(peer);
}

/* The event loop then reports a hang-up, and frees the peer when nothing is using it. */
static void peer_hang_up(Peer *peer) {
        shutdown(peer->fd, SHUT_RDWR);
        peer->input_ended = peer->wants_input = true;
}

Access peer_access(const Peer *peer) {
        return access_decide(&peer->server->policy, &peer->credentials);
}

bool peer_is_reading(const Peer *peer) {
        return peer->output.n - peer->n_written < OUTPUT_PER_CONNECTION_BYTES;
}

void peer_resume(Peer *peer) {
        bool listens = peer->wants_input && !peer->input_ended;

        if (!peer->wants_input && !peer->unanswered && peer_is_reading(peer))
                account_queue(peer->account, &peer->next_request);
        if (peer->wants_input && peer->input_ended && peer->calls.n == 0 && peer->output.n == 0)
                peer_hang_up(peer);
        sd_event_source_set_io_events(peer->source, (listens ? EPOLLIN : 0) | (peer->output.n > 0 ? EPOLLOUT : 0));
}

static void peer_write(Peer *peer) {
        ssize_t n =
                send(peer->fd, peer->output.items + peer->n_written, peer->output.n - peer->n_written, MSG_NOSIGNAL);

        if (n < 0 && errno != EAGAIN && errno != EINTR)
                peer_hang_up(peer);
        peer->n_written += (size_t) MAX(n, 0);
        if (peer->n_written == peer->output.n) {
                account_refund(peer->account, RESOURCE_OUTPUT_BYTES, EXCHANGE(peer->n_written, 0));
                array_deinit(&peer->output);
                alarm_clear(&peer->stall);
        } else if (n > 0)
                alarm_set_after(&peer->stall, OUTPUT_STALL_NS);
}

void peer_send(Peer *peer, Packer *message) {
        account_charge(peer->account, RESOURCE_OUTPUT_BYTES, message->bytes.n, NULL);
        if (peer->output.n == 0) {
                peer->output = EXCHANGE(message->bytes, (Bytes){});
                alarm_set_after(&peer->stall, OUTPUT_STALL_NS);
        } else {
                array_remove(&peer->output, 0, peer->n_written);
                account_refund(peer->account, RESOURCE_OUTPUT_BYTES, EXCHANGE(peer->n_written, 0));
                array_append(&peer->output, message->bytes.items, message->bytes.n);
        }
        packer_deinit(message);
        peer_write(peer);
        peer_resume(peer);
}

static void on_stall(void *userdata) {
        Peer *peer = userdata;

        if (account_is_clogged(peer->account))
                peer_free(peer);
        else
                alarm_set_after(&peer->stall, OUTPUT_STALL_NS);
}

/* There is no telling where the next request would start, so the conversation ends. */
static void peer_refuse_input(Peer *peer, int r) {
        Packer message = {};
        Error error;

        if (r == -EMSGSIZE)
                error_set(&error, r, "limit", "a request is longer than %zu bytes", WIRE_REQUEST_MAX_BYTES);
        else if (r == -ELOOP)
                error_set(&error, r, "limit", "a request is nested more than %d deep", WIRE_DEPTH_MAX);
        else
                error_set(&error, r, "bad-request", "a request is not msgpack");
        while (peer->calls.n > 0)
                call_free(peer->calls.items[peer->calls.n - 1]);
        peer->input_ended = peer->wants_input = true;
        call_pack_failure(&message, &error);
        peer_send(peer, &message);
}

static void on_next_request(void *userdata) {
        Peer *peer = userdata;
        const msgpack_object *request;

        if (peer->wants_input || peer->unanswered)
                return;

        int r = wire_reader_next(&peer->input, &request);
        if (r < 0)
                peer_refuse_input(peer, r);
        else if (r == 0)
                peer->wants_input = true;
        else
                call_dispatch(peer, request);
        /* Decoded, a request is many times its size. */
        msgpack_unpacked_destroy(&peer->input.value);
        peer_resume(peer);
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        Peer *peer = userdata;

        if (events & (EPOLLHUP | EPOLLERR)) {
                peer_free(peer);
                return 0;
        }
        if (events & EPOLLOUT && peer->output.n > 0)
                peer_write(peer);
        if (events & EPOLLIN && peer->wants_input && !peer->input_ended) {
                ssize_t n = wire_reader_fill(&peer->input, fd);

                peer->wants_input = n <= 0;
                peer->input_ended = n <= 0 && n != -EAGAIN && n != -EINTR;
        }
        peer_resume(peer);
        return 0;
}

static void refuse_connection(int fd, const Error *error) {
        Packer message = {};

        call_pack_failure(&message, error);
        send(fd, message.bytes.items, message.bytes.n, MSG_NOSIGNAL);
        packer_deinit(&message);
        close(fd);
}

void peer_accept(Server *server, int fd) {
        Credentials credentials;
        Account *account = NULL;
        Error error;
        int r;

        r = credentials_read(fd, &credentials);
        if (r < 0)
                error_set(&error, r, "denied", "cannot tell who is calling: %m");
        else
                r = account_charge(account = accounts_get(&server->accounts, credentials.uid), RESOURCE_CONNECTIONS, 1,
                                   &error);
        if (r < 0) {
                array_deinit(&credentials.groups);
                refuse_connection(fd, &error);
                return;
        }

        Peer *peer = memory_new(Peer, 1);
        *peer = (Peer){
                .server = server,
                .account = account,
                .credentials = credentials,
                .fd = fd,
                .next_request = { on_next_request, peer },
                .wants_input = true,
        };
        wire_reader_init(&peer->input, WIRE_REQUEST_MAX_BYTES);
        alarm_init(&peer->stall, server->event, on_stall, peer);
        array_push(&server->peers, peer);
        if (sd_event_add_io(server->event, &peer->source, fd, EPOLLIN, on_io, peer) < 0)
                peer_free(peer);
}
