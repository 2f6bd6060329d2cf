#include "daemon/broker/resolver.h"

#include "daemon/broker/fetch.h"
#include "daemon/broker/state.h"
#include "daemon/resolver/child.h"

void resolver_run_if_child(int argc, char **argv) {
        if (argc == 2 && strcmp(argv[1], CHILD_OPTION) == 0)
                _exit(child_main());
        if (argc == 5 && strcmp(argv[1], FETCH_OPTION) == 0)
                _exit(fetch_main(argv[2], argv[3], argv[4]));
}

DEFINE_CLEANUP(Resolver *, resolver_free)

int resolver_new(sd_event *event, const ResolverSettings *settings, const ResolverHooks *hooks, Resolver **ret_resolver,
                 Error *error) {
        _cleanup_(resolver_freep) Resolver *resolver = memory_new(Resolver, 1);
        int r;

        resolver->event = sd_event_ref(event);
        resolver->hooks = *hooks;
        places_init(&resolver->places);
        stalls_init(&resolver->stalls);
        files_init(resolver);
        opener_init(resolver);
        syncs_init(resolver);
        resolver_configure(resolver, settings);

        r = supervisor_init(resolver, error);
        if (r < 0)
                return r;

        *ret_resolver = TAKE_PTR(resolver);
        return 0;
}

void resolver_free(Resolver *resolver) {
        if (!resolver)
                return;
        syncs_deinit(resolver);
        debuginfod_deinit(resolver);
        stacks_deinit(resolver);
        supervisor_deinit(resolver);
        opener_deinit(resolver);
        places_deinit(resolver);
        files_deinit(resolver);
        table_deinit(&resolver->stalls.counts);
        free(resolver->debug_dirs);
        sd_event_unref(resolver->event);
        free(resolver);
}

void resolver_configure(Resolver *resolver, const ResolverSettings *settings) {
        free(resolver->debug_dirs);
        resolver->debug_dirs = string_copy(settings->debug_dirs ?: "");
        debuginfod_configure(resolver, settings);
}

/* Later stacks would bring new places without end, so they wait while a caller waits for names, if they can. */
void resolver_flush(Resolver *resolver) {
        const Waiter *waiter = syncs_naming(&resolver->syncs);

        if (stalls_pardon(&resolver->stalls))
                files_pardon(resolver);

        stacks_send(resolver, waiter && !stacks_are_piling_up(&resolver->stacks) ? waiter->n_stacks : UINT64_MAX);
        places_name(resolver, waiter ? waiter->level : LEVEL_SYMBOL);
        opener_flush(resolver);
        supervisor_flush(resolver);
}

void resolver_on_progress(void *userdata) {
        Resolver *resolver = userdata;

        stacks_drop_hopeless(resolver);
        while (syncs_advance(resolver))
                ;
        resolver_flush(resolver);
}

ResolverStatus resolver_status(const Resolver *resolver) {
        return (ResolverStatus){
                .pid = resolver->supervisor.pid,
                .restarts = resolver->supervisor.n_restarts,
                .n_files = resolver->files.by_id.n,
                .n_places = resolver->places.by_key.n,
        };
}
