#include <sys/utsname.h>

#include "daemon/serve/methods.h"
#include "daemon/serve/server.h"

static void pack_resolver(Packer *packer, const Collector *collector) {
        ResolverStatus status = resolver_status(collector->timelines.store.resolver);

        pack_map_begin(packer);
        pack_uint(pack_key(packer, "pid"), (uint64_t) status.pid);
        pack_uint(pack_key(packer, "restarts"), status.restarts);
        pack_uint(pack_key(packer, "hints"), collector->processes.n_hints);
        pack_uint(pack_key(packer, "hints_refused"), collector->processes.n_hints_refused);
        pack_map_end(packer);
}

int method_status(Call *call, const msgpack_object *params, Error *error) {
        const Server *server = call->server;
        struct utsname names = {};
        Packer result = {};

        uname(&names);
        pack_map_begin(&result);
        pack_string(pack_key(&result, "version"), CPUPROF_VERSION);
        pack_uint(pack_key(&result, "protocol"), WIRE_PROTOCOL_VERSION);
        pack_string(pack_key(&result, "host"), names.nodename);
        pack_uint(pack_key(&result, "pid"), (uint64_t) getpid());
        pack_uint(pack_key(&result, "started_ns"), server->started_ns + server->collector->timelines.unix_offset_ns);
        pack_uint(pack_key(&result, "uid"), call->peer->credentials.uid);
        pack_bool(pack_key(&result, "sees_all"), access_allows(&call->access, OWNER_ANY));
        pack_string(pack_key(&result, "group"), server->policy.group_name);
        methods_pack_names(pack_key(&result, "methods"));
        pack_uint(pack_key(&result, "connections"), server->peers.n);
        for (InstrumentId id = 0; id < INSTRUMENTS; id++)
                if (instruments[id]->pack_status)
                        instruments[id]->pack_status(server->shared[id], &result);
        pack_resolver(pack_key(&result, "resolver"), server->collector);
        pack_map_end(&result);
        call_reply(call, &result);
        return 0;
}
