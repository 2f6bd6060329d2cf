/* A connection to the daemon. Every wait is bounded by the Endpoint's timeout. */
#pragma once

#include "client/source/hosts.h"
#include "proto/base/macro.h"
#include "proto/wire/message.h"

typedef struct Connection Connection;

/* As root, with no daemon at the default socket, it may start one that ends with the connection. Otherwise the error
 * says how to start a daemon. More than one --host is wrong usage. */
int connection_open(const Endpoint *endpoint, bool may_start_daemon, Connection **ret_connection, Error *error);
/* The same with the first host, and with no wait for ssh to log in. */
int connection_start(const Endpoint *endpoint, bool may_start_daemon, Connection **ret_connection, Error *error);
/* To every host at once, as group.h describes. Both arguments must outlive it. */
int connection_open_group(const Endpoint *endpoint, const HostFilter *filter, Connection **ret_connection,
                          Error *error);
bool connection_is_group(const Connection *connection);
void connection_free(Connection *connection);
DEFINE_CLEANUP(Connection *, connection_free)

/* To poll for input, once connection_receive() has returned 0. It is -1 for NULL. */
int connection_fd(const Connection *connection);

/* An open map, for the parameters of a request. */
Packer params_new(void);
/* Closes `params`, which can be sent again, or may be NULL. Returns the request's id, which is positive. */
int connection_send(Connection *connection, const char *method, Packer *params, Error *error);
/* The same with an id that the caller chooses. */
int connection_send_as(Connection *connection, int id, const char *method, Packer *params, Error *error);
/* For a caller that keeps its own deadline: the error for when it has passed. */
int connection_timed_out(const Connection *connection, Error *error);

/* Sends the request that ends a subscription, and returns its id. */
int connection_unsubscribe(Connection *connection, int subscription, Error *error);

typedef struct Incoming {
        int id;
        bool is_update;
        const msgpack_object *body; /* the result or the update; it holds until the connection's next call */
} Incoming;

/* Returns 1 with a message, or 0 if none is whole yet and `wait` is false. An error reply is -EREMOTEIO, with its id in
 * `ret` and the daemon's code and message in `error`; after any other failure the connection is of no more use. */
int connection_receive(Connection *connection, bool wait, Incoming *ret, Error *error);

/* Sends, and waits for the reply. For a connection with no subscription. */
int connection_call(Connection *connection, const char *method, Packer *params, const msgpack_object **ret_result,
                    Error *error);
