/* One request, from its arrival to its last message. A method may answer at once or later. If the peer goes first, the
 * call is freed with it, and none of its callbacks comes but `release`. */
#pragma once

#include "daemon/collect/collector.h"
#include "daemon/serve/peer.h"

typedef void CallStep(Call *call);

struct Call {
        Peer *peer;
        Server *server;
        Packer id;
        Query query; /* for a method that takes one */

        /* The method's own. */
        void *state;
        void (*release)(void *state);

        /* Set by a subscription, which lives on after its answer. Asks it to send what is left, and to call_end(). */
        CallStep *stop;
        Call *unsubscriber;

        CallStep *next;
        Sync sync;
        Turn job;
};

void call_dispatch(Peer *peer, const msgpack_object *request);
void call_free(Call *call);

/* Runs `next` in its user's turn. */
void call_queue(Call *call, CallStep *next);
/* Likewise, once all samples up to now, which `call->sync.time_ns` then gives, are kept and named for its query. */
void call_sync(Call *call, CallStep *next);

/* These answer, and then free the call unless it is a subscription, whose later replies are updates. `result` holds one
 * map, and is taken; NULL is an empty one. */
void call_reply(Call *call, Packer *result);
void call_fail(Call *call, const Error *error);
/* Beside past.h, the one way for samples to leave the daemon, as the answer or else as an update. Takes a profile that
 * has call_detail(), and sends what the caller may see and the query's filters select. Returns false if that was too
 * large, and the call has failed. */
bool call_send_profile(Call *call, Profile *profile);
unsigned call_detail(const Call *call);

/* Ends a subscription. */
void call_end(Call *call);

/* `id` may be NULL. */
void call_pack_failure(Packer *message, const Packer *id, const Error *error);
