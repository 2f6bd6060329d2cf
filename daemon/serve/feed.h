/* A subscription: a profile at each interval, each starting where the last ended. While its client does not read, none
 * is made, and the next covers more. */
#pragma once

#include "daemon/serve/call.h"

typedef struct FeedSource {
        /* What has come since the last call, up to `call->sync.time_ns`, with call_detail(). */
        Profile *(*next)(void *state, const Call *call);
        void (*release)(void *state);
        void (*prepare)(void *state); /* optional: comes before the wait for the samples of each `next` */
} FeedSource;

/* Makes the call a subscription, with `interval_ns` from its parameters. It takes `state`, even if it fails. The method
 * then answers: with call_reply(), or with the first profile by feed_send(). */
int feed_start(Call *call, const msgpack_object *params, const FeedSource *source, void *state, Error *error);
/* Sends the next profile now. */
void feed_send(Call *call);
