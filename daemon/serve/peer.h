/* One client's connection. Its requests are taken one at a time, and only while it reads what it is sent, so it holds
 * little more than one request and one reply. */
#pragma once

#include "daemon/keep/access.h"
#include "daemon/serve/account.h"
#include "proto/wire/message.h"
#include "proto/wire/wire.h"

typedef struct Server Server;
typedef struct Call Call;

typedef struct Peer {
        Server *server;
        Account *account;
        Credentials credentials;
        int fd;
        sd_event_source *source;

        WireReader input;
        Turn next_request;
        bool wants_input; /* what has been read holds no whole request */
        bool input_ended;
        Call *unanswered;
        ARRAY(Call *) calls; /* that one, and the subscriptions */
        bool attached;       /* it has asked for samples, which in on-demand mode keeps the sampler going */

        Bytes output;
        size_t n_written;
        Alarm stall;
} Peer;

/* Takes the descriptor. A peer that cannot be served is told why. It frees itself when the conversation is over. */
void peer_accept(Server *server, int fd);
void peer_free(Peer *peer);

Access peer_access(const Peer *peer);
bool peer_is_reading(const Peer *peer);
/* Takes the message. */
void peer_send(Peer *peer, Packer *message);
/* Goes on after a call has been answered or has ended. */
void peer_resume(Peer *peer);
