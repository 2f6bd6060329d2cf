/* The protocol's methods. docs/protocol.md describes each. */
#pragma once

#include "daemon/serve/call.h"

/* Answers now or arranges to; or fails without having answered. `params` may be NULL, and is gone after the return. */
typedef int MethodStart(Call *call, const msgpack_object *params, Error *error);

typedef struct Method {
        const char *name;
        MethodStart *start;
        bool reads_samples; /* its parameters are decoded into the call's query, and it starts an on-demand sampler */
} Method;

const Method *method_find(const msgpack_object *name);
void methods_pack_names(Packer *packer);

MethodStart method_status;
MethodStart method_profile;
MethodStart method_subscribe;
MethodStart method_record;
MethodStart method_count;
MethodStart method_events;
MethodStart method_trace;
