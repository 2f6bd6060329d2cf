#include "daemon/serve/methods.h"

#include "daemon/instruments/heap/heap.h"
#include "daemon/serve/server.h"

static int method_unsubscribe(Call *call, const msgpack_object *params, Error *error) {
        _cleanup_(packer_deinit) Packer id = {};

        if (!value_get(params, "subscription"))
                return error_set(error, EINVAL, "bad-request", "\"subscription\" must be the id of a request");
        pack_value(&id, value_get(params, "subscription"));
        ARRAY_FOREACH(other, &call->peer->calls) {
                Call *subscription = *other;

                if (subscription->stop && subscription->id.bytes.n == id.bytes.n &&
                    memcmp(subscription->id.bytes.items, id.bytes.items, id.bytes.n) == 0) {
                        subscription->unsubscriber = call;
                        subscription->stop(subscription);
                        return 0;
                }
        }
        return error_set(error, ENOENT, "not-found", "this connection has no such subscription");
}

static void on_reloaded(Call *call) {
        call_reply(call, NULL);
}

static int method_reload(Call *call, const msgpack_object *params, Error *error) {
        if (call->peer->credentials.uid != 0)
                return error_set(error, EPERM, "denied", "only root can reload the configuration");

        int r = call->server->reload(call->server->userdata, error);
        if (r < 0)
                return r;
        /* A new frequency comes into force at a sync of its own, which is ahead of this one. */
        call_sync(call, 0, LANE_LOOP, on_reloaded);
        return 0;
}

static int method_heap_library(Call *call, const msgpack_object *params, Error *error) {
        Packer result = {};
        const char *path;
        int r = heap_provide_library(call->server->shared[INSTRUMENT_HEAP], &path, error);

        if (r < 0)
                return r;
        pack_map_begin(&result);
        pack_string(pack_key(&result, "path"), path);
        pack_map_end(&result);
        call_reply(call, &result);
        return 0;
}

static const Method methods[] = {
        { "status", method_status },
        { "profile", method_samples, INSTRUMENT_CPU },
        { "subscribe", method_samples, INSTRUMENT_CPU, .subscribes = true },
        { "record", method_samples, INSTRUMENT_EVENTS, .subscribes = true },
        { "count", method_count },
        { "events", method_events },
        { "trace", method_samples, INSTRUMENT_WAITS, .subscribes = true },
        { "memory", method_samples, INSTRUMENT_MEMORY },
        { "heap", method_samples, INSTRUMENT_HEAP, .subscribes = true },
        { "heap-library", method_heap_library },
        { "unsubscribe", method_unsubscribe },
        { "reload", method_reload },
};

const Method *method_find(const msgpack_object *name) {
        for (size_t i = 0; i < ELEMENTSOF(methods); i++)
                if (value_is(name, methods[i].name))
                        return &methods[i];
        return NULL;
}

void methods_pack_names(Packer *packer) {
        pack_array(packer, ELEMENTSOF(methods));
        for (size_t i = 0; i < ELEMENTSOF(methods); i++)
                pack_string(packer, methods[i].name);
}
