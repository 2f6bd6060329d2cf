/* The protocol's methods. docs/protocol.md describes each. */
#pragma once

#include "daemon/serve/call.h"

/* Answers now or arranges to; or fails without having answered. `params` may be NULL, and is gone after the return. */
typedef int MethodStart(Call *call, const msgpack_object *params, Error *error);

struct Method {
        const char *name;
        MethodStart *start;
        /* For method_samples(). */
        InstrumentId instrument;
        bool subscribes;
};

const Method *method_find(const msgpack_object *name);
void methods_pack_names(Packer *packer);

MethodStart method_status;
MethodStart method_samples;
MethodStart method_count;
MethodStart method_events;
