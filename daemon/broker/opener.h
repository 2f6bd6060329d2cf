/* Requests to open files, from the event loop's side. A thread that takes too long over one is abandoned for another.
 */
#pragma once

#include <pthread.h>

#include "daemon/broker/opener/request.h"
#include "daemon/broker/partner.h"
#include "daemon/broker/resolver.h"

/* Returns whether it has told the child to take the descriptor. `candidate` is "" but for a debug file. */
typedef bool (*OpenedHandler)(void *subject, const Result *result, const char *candidate);

typedef struct Errand {
        RequestType type;
        Request request;
        Bytes text;
        OpenedHandler handler;
        void *subject;
} Errand;

typedef struct Opener {
        Partner partner;
        pthread_t thread;
        pid_t tid;
        ARRAY(pthread_t) abandoned;
        ARRAY(Errand) errands;
        size_t n_done; /* of those */
        uint64_t last_token, last_token_done;
        uint64_t heard_ns;
} Opener;

void opener_init(Resolver *resolver);
/* Fails the requests that are left. */
void opener_deinit(Resolver *resolver);

/* The handler is called once, and never from within this. The token is filled in. */
void opener_request(Resolver *resolver, RequestType type, const Request *request, const void *text, size_t text_size,
                    OpenedHandler handler, void *subject);
void opener_flush(Resolver *resolver);

static inline bool opener_is_idle(const Opener *opener) {
        return opener->n_done == opener->errands.n;
}
