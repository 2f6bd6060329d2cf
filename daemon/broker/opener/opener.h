/* Requests to open files, from the event loop's side. A thread that hangs on one is abandoned for another. */
#pragma once

#include "daemon/broker/opener/quarantine.h"
#include "daemon/broker/opener/thread.h"
#include "daemon/channel/watch.h"
#include "proto/base/queue.h"

/* Returns whether it has told the child to take the descriptor. `candidate` is "" but for a debug file. */
typedef bool (*OpenedHandler)(void *subject, const OpenResult *result, const char *candidate);

typedef struct QueuedRequest {
        RequestType type;
        OpenRequest request;
        Bytes text;
        OpenedHandler handler;
        void *subject;
} QueuedRequest;

typedef struct OpenerHooks {
        void (*unclaimed)(void *userdata); /* a descriptor was sent that no handler wanted */
        void (*progress)(void *userdata);  /* after each batch of handlers */
        void *userdata;
} OpenerHooks;

typedef struct Opener {
        OpenerHooks hooks;
        int files_fd;
        Quarantine quarantine;
        ChannelWatch watch;
        ARRAY(OpenerThread *) threads; /* the last is in use if `watch` is connected; the others are abandoned */
        pid_t tid;                     /* of the one in use; 0 until it has started */
        QUEUE(QueuedRequest) requests;
        uint64_t last_token, last_token_done;
        uint64_t last_reply_ns;
} Opener;

/* Descriptors are sent over `files_fd`. */
void opener_init(Opener *opener, sd_event *event, int files_fd, const OpenerHooks *hooks);
/* Fails the requests that are left. */
void opener_deinit(Opener *opener);

/* The handler is called once, and never from within this. The token is filled in. */
void opener_request(Opener *opener, RequestType type, const OpenRequest *request, const void *text, size_t text_size,
                    OpenedHandler handler, void *subject);
void opener_flush(Opener *opener);

static inline bool opener_is_idle(const Opener *opener) {
        return queue_length(&opener->requests) == 0;
}
