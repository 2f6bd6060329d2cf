#include <sys/utsname.h>

#include "daemon/serve/methods.h"
#include "daemon/serve/server.h"

static void pack_window(Packer *packer, const Window *window) {
        uint64_t start_ns = window_start_ns(window, window->end_ns), n_samples = 0, lost[LOSS_MAX] = {};

        ARRAY_FOREACH(slice, &window->slices) {
                if (slice->end_ns <= start_ns)
                        continue;
                n_samples += slice->entries.n;
                ARRAY_FOREACH(loss, &slice->losses)
                        lost[loss->cause] += loss->count;
        }

        pack_map_begin(packer);
        pack_uint(pack_key(packer, "start_ns"), start_ns + window->unix_offset_ns);
        pack_uint(pack_key(packer, "end_ns"), window->end_ns + window->unix_offset_ns);
        pack_uint(pack_key(packer, "samples"), n_samples);
        pack_uint(pack_key(packer, "size_bytes"), window_size_bytes(window));
        pack_map_begin(pack_key(packer, "lost"));
        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                pack_uint(pack_key(packer, loss_name(loss)), lost[loss]);
        pack_map_end(packer);
        pack_map_end(packer);
}

static void pack_resolver(Packer *packer, const Resolver *resolver) {
        ResolverStatus status = resolver_status(resolver);

        pack_map_begin(packer);
        pack_uint(pack_key(packer, "pid"), (uint64_t) status.pid);
        pack_uint(pack_key(packer, "restarts"), status.restarts);
        pack_map_end(packer);
}

static void pack_tracing(Packer *packer, const Tracer *tracer) {
        pack_map_begin(packer);
        pack_bool(pack_key(packer, "attached"), tracer->probes);
        pack_bool(pack_key(packer, "kept"), tracer->kept.wants);
        pack_uint(pack_key(packer, "traces"), tracer->traces.n);
        pack_map_end(packer);
}

int method_status(Call *call, const msgpack_object *params, Error *error) {
        const Server *server = call->server;
        const Collector *collector = server->collector;
        struct utsname names = {};
        Packer result = {};

        uname(&names);
        pack_map_begin(&result);
        pack_string(pack_key(&result, "version"), CPUPROF_VERSION);
        pack_uint(pack_key(&result, "protocol"), WIRE_PROTOCOL_VERSION);
        pack_string(pack_key(&result, "host"), names.nodename);
        pack_uint(pack_key(&result, "pid"), (uint64_t) getpid());
        pack_uint(pack_key(&result, "started_ns"), server->started_ns + collector->window.unix_offset_ns);
        pack_uint(pack_key(&result, "frequency"), collector->window.frequency);
        pack_uint(pack_key(&result, "window_ns"), collector->window.length_ns);
        pack_bool(pack_key(&result, "sampling"), collector_is_sampling(collector));
        pack_bool(pack_key(&result, "on_demand"), server->config->on_demand);
        pack_array(pack_key(&result, "cpus"), collector->timers.online.n);
        ARRAY_FOREACH(cpu, &collector->timers.online)
                pack_uint(&result, *cpu);
        pack_uint(pack_key(&result, "uid"), call->peer->credentials.uid);
        pack_bool(pack_key(&result, "sees_all"), peer_access(call->peer).sees_all);
        pack_string(pack_key(&result, "group"), server->policy.group_name);
        methods_pack_names(pack_key(&result, "methods"));
        pack_uint(pack_key(&result, "connections"), server->peers.n);
        pack_window(pack_key(&result, "window"), &collector->window);
        history_pack_status(server->history, pack_key(&result, "history"));
        pack_tracing(pack_key(&result, "tracing"), &server->tracer);
        pack_resolver(pack_key(&result, "resolver"), collector->store.resolver);
        pack_map_end(&result);
        call_reply(call, &result);
        return 0;
}
