/* One request, from its arrival to its last message. A method may answer at once or later. If the peer goes first, the
 * call is freed with it, and none of its callbacks comes but `release`. */
#pragma once

#include "daemon/instruments/instrument.h"
#include "daemon/serve/peer.h"

typedef struct Method Method;
typedef struct Worker Worker;
typedef void CallStep(Call *call);

struct Call {
        Peer *peer;
        Server *server;
        Packer id;
        const Method *method;
        Access access; /* as it was at the start */
        size_t charged[RESOURCES];

        /* The method's own. */
        void *state;
        void (*release)(void *state);

        /* Set by a subscription, which lives on after its answer. Asks it to send what is left, and to call_end(). */
        CallStep *stop;
        Call *unsubscriber;

        CallStep *next;
        Sync sync;
        Turn turn;
        Worker *worker;
};

void call_dispatch(Peer *peer, const msgpack_object *request);
void call_free(Call *call);
/* They are refunded when the call ends. */
int call_charge(Call *call, const size_t costs[RESOURCES], Error *error);

/* Runs `next` in its user's turn, when the lane has room. */
void call_queue(Call *call, Lane lane, CallStep *next);
/* Likewise, once all samples up to now, which `call->sync.time_ns` then gives, are kept and named in this detail. */
void call_sync(Call *call, unsigned detail, Lane lane, CallStep *next);

/* Opens the map of the call's next message, up to the key of its body: the answer, or else an update. */
void call_begin_message(const Call *call, Packer *message);
/* These send a message, and then free the call unless it is a subscription. The first two take their packer: one that
 * call_begin_message() began, or one that holds the map of the body, or NULL for an empty one. */
void call_send(Call *call, Packer *message);
void call_reply(Call *call, Packer *result);
void call_fail(Call *call, const Error *error);
/* Ends a subscription. */
void call_end(Call *call);

/* A whole message, with no id. */
void call_pack_failure(Packer *message, const Error *error);
