#include "daemon/broker/resolver.h"

#include "daemon/broker/state.h"

DEFINE_CLEANUP(Resolver *, resolver_free)

int resolver_new(sd_event *event, const Config *config, const char *bin_dir, const ResolverHooks *hooks,
                 Resolver **ret_resolver, Error *error) {
        _cleanup_(resolver_freep) Resolver *resolver = memory_new(Resolver, 1);
        int r;

        resolver->event = sd_event_ref(event);
        resolver->hooks = *hooks;
        places_init(&resolver->places);
        files_init(resolver);
        alarm_init(&resolver->syncs.alarm, event, resolver_on_progress, resolver);
        resolver_configure(resolver, config);

        reader_init(resolver);
        r = supervisor_init(resolver, bin_dir, error);
        opener_init(&resolver->opener, event, resolver->supervisor.files_send_fd,
                    &(OpenerHooks){ supervisor_discard_descriptors, resolver_on_progress, resolver });
        if (r < 0)
                return r;

        *ret_resolver = TAKE_PTR(resolver);
        return 0;
}

void resolver_free(Resolver *resolver) {
        if (!resolver)
                return;
        alarm_deinit(&resolver->syncs.alarm);
        array_deinit(&resolver->syncs.waiters);
        debuginfod_deinit(resolver);
        stacks_deinit(resolver);
        supervisor_deinit(resolver);
        reader_deinit(&resolver->reader);
        opener_deinit(&resolver->opener);
        places_deinit(resolver);
        files_deinit(resolver);
        free(resolver->debug_dirs);
        sd_event_unref(resolver->event);
        free(resolver);
}

void resolver_configure(Resolver *resolver, const Config *config) {
        free(resolver->debug_dirs);
        resolver->debug_dirs = string_copy(config->debug_dirs ?: "");
        debuginfod_configure(resolver, config);
}

/* While a sync waits for names, later stacks are held back unless they pile up: each can add places to name. */
void resolver_flush(Resolver *resolver) {
        const Waiter *waiter = syncs_naming(&resolver->syncs);

        if (quarantine_expire(&resolver->opener.quarantine))
                files_retry_stalled(resolver);

        stacks_send(resolver, waiter && !stacks_are_piling_up(&resolver->stacks) ? waiter->n_stacks : UINT64_MAX);
        if (waiter)
                places_name(resolver, waiter->level);
        else
                places_name_due(resolver);
        opener_flush(&resolver->opener);
        supervisor_flush(resolver);
        if (resolver->stacks.n_sent > 0)
                reader_watch(&resolver->reader);
}

void resolver_on_progress(void *userdata) {
        Resolver *resolver = userdata;

        stacks_drop_lost(resolver);
        while (syncs_advance(resolver))
                ;
        resolver_flush(resolver);
}

ResolverStatus resolver_status(const Resolver *resolver) {
        return (ResolverStatus){
                .pid = resolver->supervisor.child.pid,
                .restarts = resolver->supervisor.n_restarts,
                .n_files = resolver->files.by_id.n,
                .n_places = resolver->places.by_key.n,
        };
}
