#include "daemon/serve/call.h"

#include "daemon/serve/limits.h"
#include "daemon/serve/methods.h"
#include "daemon/serve/server.h"
#include "proto/base/memory.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/query-codec.h"

void call_free(Call *call) {
        Peer *peer = call->peer;

        for (size_t i = peer->calls.n; i-- > 0;)
                if (peer->calls.items[i] == call)
                        array_remove(&peer->calls, i, 1);
                else if (peer->calls.items[i]->unsubscriber == call)
                        peer->calls.items[i]->unsubscriber = NULL;
        if (peer->unanswered == call)
                peer->unanswered = NULL;
        collector_cancel_sync(call->server->collector, &call->sync);
        past_forget_call(call->server->past, call);
        account_unqueue(peer->account, &call->job);
        if (call->release)
                call->release(call->state);
        query_deinit(&call->query);
        packer_deinit(&call->id);
        free(call);
}

static void on_turn(void *userdata) {
        Call *call = userdata;

        call->next(call);
}

void call_queue(Call *call, CallStep *next) {
        call->next = next;
        account_queue(call->peer->account, &call->job);
}

static void on_synced(void *userdata) {
        Call *call = userdata;

        call_queue(call, call->next);
}

void call_sync(Call *call, CallStep *next) {
        call->next = next;
        call->sync = (Sync){ call->query.detail, on_synced, call };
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

void call_pack_failure(Packer *message, const Packer *id, const Error *error) {
        pack_map_begin(message_begin(message, id, "error"));
        pack_string(pack_key(message, "code"), error->code);
        pack_string(pack_key(message, "message"), error->message);
        pack_map_end(message);
        pack_map_end(message);
}

static void call_send(Call *call, Packer *message) {
        Peer *peer = call->peer;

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

        message_begin(&message, &call->id, call->peer->unanswered == call ? "result" : "update");
        if (result) {
                array_append(&message.bytes, result->bytes.items, result->bytes.n);
                packer_deinit(result);
        } else {
                pack_map_begin(&message);
                pack_map_end(&message);
        }
        pack_map_end(&message);
        call_send(call, &message);
}

void call_fail(Call *call, const Error *error) {
        Packer message = {};

        call_pack_failure(&message, &call->id, error);
        call->stop = NULL;
        call_send(call, &message);
}

unsigned call_detail(const Call *call) {
        Access access = peer_access(call->peer);

        return access_detail(&access, &call->query);
}

bool call_send_profile(Call *call, Profile *profile) {
        Access access = peer_access(call->peer);
        Packer message = {};
        Error error;

        if (call->sync.names_are_late)
                profile_warn(profile, "slow-names",
                             "debug information is still being read, so inlined functions and lines may be missing",
                             "ask again");
        profile = access_select(&access, profile, &call->query);
        profile_encode(profile, call->query.compact,
                       message_begin(&message, &call->id, call->peer->unanswered == call ? "result" : "update"));
        pack_map_end(&message);
        profile_free(profile);
        if (message.bytes.n <= WIRE_REPLY_MAX_BYTES) {
                call_send(call, &message);
                return true;
        }

        packer_deinit(&message);
        error_set(&error, E2BIG, "limit", "the answer is longer than %zu MiB: select less", WIRE_REPLY_MAX_BYTES / MIB);
        call_fail(call, &error);
        return false;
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

        const Method *method = method_find(name);
        if (!method)
                return error_set(error, ENOENT, "unknown-method", "there is no such method; \"status\" lists them");
        if (params && params->type != MSGPACK_OBJECT_MAP)
                return error_set(error, EINVAL, "bad-request", "\"params\" must be a map");
        if (method->reads_samples &&
            (query_decode(params, &call->query, error) < 0 || server_attach_peer(call->server, call->peer, error) < 0))
                return -EINVAL;
        return method->start(call, params, error);
}

void call_dispatch(Peer *peer, const msgpack_object *request) {
        Call *call = memory_new(Call, 1);
        Error error;

        *call = (Call){ .peer = peer, .server = peer->server, .job = { on_turn, call } };
        array_push(&peer->calls, call);
        peer->unanswered = call;
        if (call_start(call, request, &error) < 0)
                call_fail(call, &error);
}
