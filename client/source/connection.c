#include "client/source/connection.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>

#include "client/source/group.h"
#include "client/source/transport.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/wire.h"

/* At a terminal, ssh may ask for a password. */
#define LOGIN_TIMEOUT_NS (120 * NS_PER_SEC)

struct Connection {
        Group *group; /* if so, it stands in for all below but `last_id` */
        int fd;
        Child child;
        char *peer; /* for messages */
        uint64_t timeout_ns;
        WireReader reader;
        int last_id;
};

static int connection_await_login(Connection *connection, Error *error) {
        uint64_t timeout_ns = connection->timeout_ns;
        const msgpack_object *status;
        int r;

        if (isatty(STDIN_FILENO))
                connection->timeout_ns = MAX(timeout_ns, LOGIN_TIMEOUT_NS);
        r = connection_call(connection, "status", NULL, &status, error);
        connection->timeout_ns = timeout_ns;
        return r;
}

int connection_start(const Endpoint *endpoint, bool may_start_daemon, Connection **ret_connection, Error *error) {
        _cleanup_(connection_freep) Connection *connection = memory_new(Connection, 1);

        *connection = (Connection){
                .child = CHILD_NONE,
                .peer = string_format("the daemon %s %s", endpoint->host ? "on" : "at",
                                      endpoint->host ?: endpoint->socket),
                .timeout_ns = endpoint->timeout_ns,
        };
        wire_reader_init(&connection->reader, WIRE_REPLY_MAX_BYTES);

        connection->fd = endpoint->host ? transport_open_ssh(endpoint, &connection->child, error)
                                        : transport_open_local(endpoint, may_start_daemon, &connection->child, error);
        if (connection->fd < 0)
                return connection->fd;
        fcntl(connection->fd, F_SETFL, O_NONBLOCK);
        *ret_connection = TAKE_PTR(connection);
        return 0;
}

int connection_open(const Endpoint *endpoint, bool may_start_daemon, Connection **ret_connection, Error *error) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        int r;

        if (endpoint->hosts.n > 1)
                return error_usage(error, "this command takes one --host; those that read a profile take several");
        r = connection_start(endpoint, may_start_daemon, &connection, error);
        if (r >= 0 && endpoint->host)
                r = connection_await_login(connection, error);
        if (r >= 0)
                *ret_connection = TAKE_PTR(connection);
        return r;
}

int connection_open_group(const Endpoint *endpoint, const HostFilter *filter, Connection **ret_connection,
                          Error *error) {
        _cleanup_(connection_freep) Connection *connection = memory_new(Connection, 1);

        *connection = (Connection){ .fd = -1, .child = CHILD_NONE };
        int r = group_new(endpoint, filter, &connection->group, error);
        if (r >= 0)
                *ret_connection = TAKE_PTR(connection);
        return r;
}

bool connection_is_group(const Connection *connection) {
        return connection && connection->group;
}

void connection_free(Connection *connection) {
        if (!connection)
                return;
        group_free(connection->group);
        closep(&connection->fd);
        child_stop(&connection->child);
        wire_reader_deinit(&connection->reader);
        free(connection->peer);
        free(connection);
}

int connection_fd(const Connection *connection) {
        return !connection ? -1 : connection->group ? group_fd(connection->group) : connection->fd;
}

int connection_timed_out(const Connection *connection, Error *error) {
        return error_set(error, ETIMEDOUT, "timeout",
                         "timed out: %s did not answer in %gs; check that it runs, or raise --timeout",
                         connection->peer, ns_to_seconds(connection->timeout_ns));
}

static int connection_wait(Connection *connection, short events, uint64_t deadline_ns, Error *error) {
        struct pollfd watched = { .fd = connection->fd, .events = events };

        for (uint64_t now_ns; (now_ns = clock_now_ns(CLOCK_MONOTONIC)) < deadline_ns;)
                if (poll(&watched, 1, (int) MIN((deadline_ns - now_ns) / NS_PER_MSEC + 1, (uint64_t) INT_MAX)) > 0)
                        return 0;
        return connection_timed_out(connection, error);
}

static int connection_lost(const Connection *connection, Error *error) {
        char buffer[400];
        const char *words = child_last_error(&connection->child, buffer, sizeof(buffer));

        if (*words)
                return error_set(error, ECONNRESET, "disconnected", "cannot reach %s: %s", connection->peer, words);
        return error_set(error, ECONNRESET, "disconnected", "%s closed the connection; its log may say why",
                         connection->peer);
}

Packer params_new(void) {
        Packer params = {};

        pack_map_begin(&params);
        return params;
}

int connection_send_as(Connection *connection, int id, const char *method, Packer *params, Error *error) {
        uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + connection->timeout_ns;
        _cleanup_(packer_deinit) Packer request = {};

        if (params && params->depth > 0)
                pack_map_end(params);
        if (connection->group) {
                group_send(connection->group, id, method, params);
                return id;
        }

        pack_map_begin(&request);
        pack_uint(pack_key(&request, "id"), (uint64_t) id);
        pack_string(pack_key(&request, "method"), method);
        if (params) {
                pack_key(&request, "params");
                array_append(&request.bytes, params->bytes.items, params->bytes.n);
        }
        pack_map_end(&request);

        for (size_t sent = 0; sent < request.bytes.n;) {
                ssize_t n = send(connection->fd, request.bytes.items + sent, request.bytes.n - sent, MSG_NOSIGNAL);

                if (n >= 0)
                        sent += (size_t) n;
                else if (errno != EAGAIN && errno != EINTR)
                        break; /* The daemon has hung up. It may have said why first, so receiving reports it. */
                else if (connection_wait(connection, POLLOUT, deadline_ns, error) < 0)
                        return -ETIMEDOUT;
        }
        return id;
}

int connection_send(Connection *connection, const char *method, Packer *params, Error *error) {
        connection->last_id = connection->last_id % INT_MAX + 1;
        return connection_send_as(connection, connection->last_id, method, params, error);
}

int connection_unsubscribe(Connection *connection, int subscription, Error *error) {
        _cleanup_(packer_deinit) Packer params = params_new();

        pack_uint(pack_key(&params, "subscription"), (uint64_t) subscription);
        return connection_send(connection, "unsubscribe", &params, error);
}

static int connection_bad_reply(const Connection *connection, int r, Error *error) {
        if (r == -EMSGSIZE)
                return error_set(error, r, "bad-reply", "the reply of %s is over %zu MiB; select less",
                                 connection->peer, WIRE_REPLY_MAX_BYTES / MIB);
        return error_set(error, r, "bad-reply", "%s sent something that is not cpuprof's protocol", connection->peer);
}

static int connection_parse(const Connection *connection, const msgpack_object *message, Incoming *ret, Error *error) {
        const msgpack_object *failure = value_get(message, "error"), *update = value_get(message, "update");

        *ret = (Incoming){
                .id = (int) MIN(value_uint(value_get(message, "id"), 0), (uint64_t) INT_MAX),
                .is_update = update,
                .body = update ?: value_get(message, "result"),
        };
        if (failure) {
                _cleanup_free_ char *code = value_string(value_get(failure, "code"));
                _cleanup_free_ char *text = value_string(value_get(failure, "message"));

                if (code && strcmp(code, "unknown-method") == 0)
                        return error_set(error, EREMOTEIO, code, "%s is too old for this; upgrade it, and restart it",
                                         connection->peer);
                return error_set(error, EREMOTEIO, code ?: "failed", "%s", text ?: "the daemon gave no reason");
        }
        return ret->body ? 1 : connection_bad_reply(connection, -EBADMSG, error);
}

static int connection_receive_by(Connection *connection, uint64_t deadline_ns, Incoming *ret, Error *error) {
        if (connection->group)
                return group_receive(connection->group, deadline_ns > 0, ret, error);
        for (;;) {
                const msgpack_object *message;
                int r = wire_reader_next(&connection->reader, &message);

                if (r != 0)
                        return r > 0 ? connection_parse(connection, message, ret, error)
                                     : connection_bad_reply(connection, r, error);

                r = deadline_ns ? connection_wait(connection, POLLIN, deadline_ns, error) : 0;
                if (r < 0)
                        return r;

                ssize_t n = wire_reader_fill(&connection->reader, connection->fd);
                if (n == -EAGAIN && !deadline_ns)
                        return 0;
                if (n <= 0 && n != -EAGAIN && n != -EINTR)
                        return connection_lost(connection, error);
        }
}

int connection_receive(Connection *connection, bool wait, Incoming *ret, Error *error) {
        return connection_receive_by(connection, wait ? clock_now_ns(CLOCK_MONOTONIC) + connection->timeout_ns : 0, ret,
                                     error);
}

int connection_call(Connection *connection, const char *method, Packer *params, const msgpack_object **ret_result,
                    Error *error) {
        uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + connection->timeout_ns;
        int id = connection_send(connection, method, params, error);
        Incoming incoming = {};

        if (id < 0)
                return id;
        do {
                int r = connection_receive_by(connection, deadline_ns, &incoming, error);

                if (r < 0)
                        return r;
        } while (incoming.id != id || incoming.is_update);

        *ret_result = incoming.body;
        return 0;
}
