#include "daemon/serve/call.h"

#include "daemon/serve/methods.h"
#include "daemon/serve/server.h"
#include "daemon/serve/worker.h"
#include "proto/base/memory.h"

void call_free(Call *call) {
        Peer *peer = call->peer;

        array_remove_value(&peer->calls, call);
        ARRAY_FOREACH(other, &peer->calls)
                if ((*other)->unsubscriber == call)
                        (*other)->unsubscriber = NULL;
        if (peer->unanswered == call)
                peer->unanswered = NULL;
        collector_cancel_sync(call->server->collector, &call->sync);
        account_unqueue(peer->account, &call->turn);
        if (call->worker)
                worker_cancel(call->worker);
        if (call->release)
                call->release(call->state);
        for (Resource resource = 0; resource < RESOURCES; resource++)
                account_refund(peer->account, resource, call->charged[resource]);
        packer_deinit(&call->id);
        free(call);
}

int call_charge(Call *call, const size_t costs[RESOURCES], Error *error) {
        for (Resource resource = 0; resource < RESOURCES; resource++) {
                int r = account_charge(call->peer->account, resource, costs[resource], error);

                if (r < 0)
                        return r;
                call->charged[resource] += costs[resource];
        }
        return 0;
}

static void on_turn(void *userdata) {
        Call *call = userdata;

        call->next(call);
}

void call_queue(Call *call, Lane lane, CallStep *next) {
        call->next = next;
        call->turn.lane = lane;
        account_queue(call->peer->account, &call->turn);
}

static void on_synced(void *userdata) {
        Call *call = userdata;

        account_queue(call->peer->account, &call->turn);
}

void call_sync(Call *call, unsigned detail, Lane lane, CallStep *next) {
        call->next = next;
        call->turn.lane = lane;
        call->sync = (Sync){ detail, on_synced, call };
        collector_sync(call->server->collector, &call->sync);
}

/* Opens the message's map, up to the key of its body. */
static Packer *message_begin(Packer *message, const Packer *id, const char *key) {
        pack_map_begin(message);
        pack_key(message, "id");
        if (id && id->bytes.n > 0)
                array_append(&message->bytes, id->bytes.items, id->bytes.n);
        else
                pack_nil(message);
        return pack_key(message, key);
}

static void failure_begin(Packer *message, const Packer *id, const Error *error) {
        pack_map_begin(message_begin(message, id, "error"));
        pack_string(pack_key(message, "code"), error->code);
        pack_string(pack_key(message, "message"), error->message);
        pack_map_end(message);
}

void call_pack_failure(Packer *message, const Error *error) {
        failure_begin(message, NULL, error);
        pack_map_end(message);
}

void call_begin_message(const Call *call, Packer *message) {
        message_begin(message, &call->id, call->peer->unanswered == call ? "result" : "update");
}

void call_send(Call *call, Packer *message) {
        Peer *peer = call->peer;

        pack_map_end(message);
        if (peer->unanswered == call)
                peer->unanswered = NULL;
        peer_send(peer, message);
        if (!call->stop)
                call_end(call);
}

void call_end(Call *call) {
        Call *unsubscriber = call->unsubscriber;
        Peer *peer = call->peer;

        call_free(call);
        if (unsubscriber)
                call_reply(unsubscriber, NULL);
        peer_resume(peer);
}

void call_reply(Call *call, Packer *result) {
        Packer message = {};

        call_begin_message(call, &message);
        if (result) {
                array_append(&message.bytes, result->bytes.items, result->bytes.n);
                packer_deinit(result);
        } else {
                pack_map_begin(&message);
                pack_map_end(&message);
        }
        call_send(call, &message);
}

void call_fail(Call *call, const Error *error) {
        Packer message = {};

        failure_begin(&message, &call->id, error);
        call->stop = NULL;
        call_send(call, &message);
}

static int call_start(Call *call, const msgpack_object *request, Error *error) {
        const msgpack_object *id = value_get(request, "id"), *params = value_get(request, "params");
        const msgpack_object *name = value_get(request, "method");

        if (request->type != MSGPACK_OBJECT_MAP)
                return error_set(error, EINVAL, "bad-request", "a request must be a map");
        if (id && id->type != MSGPACK_OBJECT_POSITIVE_INTEGER && id->type != MSGPACK_OBJECT_NEGATIVE_INTEGER &&
            (id->type != MSGPACK_OBJECT_STR || id->via.str.size > REQUEST_ID_MAX_BYTES))
                return error_set(error, EINVAL, "bad-request",
                                 "\"id\" must be an integer or a string of at most %d bytes", REQUEST_ID_MAX_BYTES);
        if (id)
                pack_value(&call->id, id);
        if (!name || name->type != MSGPACK_OBJECT_STR)
                return error_set(error, EINVAL, "bad-request", "\"method\" must be a string");

        const Method *method = call->method = method_find(name);
        if (!method)
                return error_set(error, ENOENT, "unknown-method", "there is no such method; \"status\" lists them");
        if (params && params->type != MSGPACK_OBJECT_MAP)
                return error_set(error, EINVAL, "bad-request", "\"params\" must be a map");
        return method->start(call, params, error);
}

void call_dispatch(Peer *peer, const msgpack_object *request) {
        Call *call = memory_new(Call, 1);
        Error error;

        *call = (Call){ .peer = peer, .server = peer->server, .access = peer_access(peer), .turn = { on_turn, call } };
        array_push(&peer->calls, call);
        peer->unanswered = call;
        if (call_start(call, request, &error) < 0)
                call_fail(call, &error);
}
