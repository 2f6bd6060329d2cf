#include "daemon/instruments/events/probes.h"

#include <bpf/bpf.h>
#include <sched.h>

#include "bpf/events.skel.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

DEFINE_CLEANUP(struct events_bpf *, events_bpf__destroy)

int probes_load(Probes *probes, const Sampler *sampler, Error *error) {
        if (probes->bpf)
                return 0;

        _cleanup_(events_bpf__destroyp) struct events_bpf *bpf = events_bpf__open();
        int r = bpf ? sampler_share_maps(sampler, bpf->obj, &bpf->rodata->settings) : -ENOMEM;
        if (r >= 0) {
                bpf->rodata->page_bytes = (uint64_t) getpagesize();
                r = events_bpf__load(bpf);
        }
        if (r < 0)
                return error_set(error, r, "unsupported",
                                 "the kernel refused the BPF programs for recordings (%m): run cpuprofd with "
                                 "CPUPROF_BPF_LOG=1 to see why");
        probes->n_cpus = (uint32_t) libbpf_num_possible_cpus();
        probes->bpf = TAKE_PTR(bpf);
        return 0;
}

void probes_deinit(Probes *probes) {
        events_bpf__destroy(TAKE_PTR(probes->bpf));
}

int probes_overflow_program(const Probes *probes) {
        return bpf_program__fd(probes->bpf->progs.on_overflow);
}

static int follow_forks(Probes *probes) {
        struct events_bpf *bpf = probes->bpf;
        bool needed = false;

        bpf->bss->n_watches = 0;
        for (uint32_t stream = 0; stream < STREAMS_MAX; stream++)
                if (bpf->bss->watches[stream].flags & WATCH_MEMBERS) {
                        bpf->bss->n_watches = stream + 1;
                        needed = true;
                }
        if (!needed) {
                bpf_link__destroy(TAKE_PTR(bpf->links.on_fork));
                bpf_link__destroy(TAKE_PTR(bpf->links.on_thread_exit));
                return 0;
        }
        bpf->links.on_fork = bpf->links.on_fork ?: bpf_program__attach(bpf->progs.on_fork);
        bpf->links.on_thread_exit = bpf->links.on_thread_exit ?: bpf_program__attach(bpf->progs.on_thread_exit);
        return bpf->links.on_fork && bpf->links.on_thread_exit ? 0 : -errno;
}

int probes_watch(Probes *probes, uint32_t stream, struct watch watch, const Scope *scope, Error *error) {
        _cleanup_free_ struct pace *blank = memory_new(struct pace, probes->n_cpus);
        int r = bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.paces), &stream, blank, BPF_ANY);

        watch.serial = ++probes->last_serial;
        probes->bpf->bss->watches[stream] = watch;
        r = r ?: follow_forks(probes);
        for (size_t i = 0; r == 0 && watch.flags & WATCH_MEMBERS && i < scope->threads.n; i++)
                r = bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.members),
                                        &(struct member){ watch.serial, scope->threads.items[i].tid }, &(uint8_t){ 1 },
                                        BPF_ANY);
        return r < 0 ? error_set(error, r, "unsupported", "cannot set up the BPF programs: %m") : 0;
}

/* The one that is on this tracepoint, else a free one, else NULL. */
static Attachment *attachment_find(Probes *probes, uint64_t tracepoint) {
        Attachment *unused = NULL;

        for (Attachment *attachment = probes->attachments; attachment < probes->attachments + TRACEPOINTS_MAX;
             attachment++)
                if (attachment->meter.parts.n == 0)
                        unused = unused ?: attachment;
                else if (attachment->tracepoint == tracepoint)
                        return attachment;
        return unused;
}

/* The event only carries the program, which then runs on every CPU. It is never enabled. */
static int attachment_open(Probes *probes, Attachment *attachment, const Inventory *inventory, const EventSpec *spec,
                           Error *error) {
        Scope here = { .cpus = { &(uint32_t){ (uint32_t) sched_getcpu() }, 1 } };
        MeterSettings settings = {
                .per_cpu = true,
                .period = 1,
                .program_fd = bpf_program__fd(probes->bpf->progs.on_tracepoint),
                .cookie = (uint64_t) (attachment - probes->attachments),
        };

        attachment->tracepoint = spec->codes[0].config[0];
        return meter_open(&attachment->meter, inventory, spec, &here, &settings, error);
}

int probes_listen(Probes *probes, uint32_t stream, const Inventory *inventory, const EventSpec *spec, Error *error) {
        Attachment *attachment = attachment_find(probes, spec->codes[0].config[0]);
        int r;

        if (!attachment)
                return error_set(error, EBUSY, "limit", "%d tracepoints are being recorded; try later",
                                 TRACEPOINTS_MAX);
        if (attachment->meter.parts.n == 0 && (r = attachment_open(probes, attachment, inventory, spec, error)) < 0)
                return r;

        uint8_t *place =
                memchr(probes->bpf->bss->listeners[attachment - probes->attachments], 0, TRACEPOINT_LISTENERS_MAX);
        if (!place)
                return error_set(error, EBUSY, "limit", "%s has its %d recordings; try later", spec->name,
                                 TRACEPOINT_LISTENERS_MAX);
        *place = (uint8_t) stream;
        return 0;
}

void probes_activate(Probes *probes, uint32_t stream) {
        probes->bpf->bss->watches[stream].flags |= WATCH_ACTIVE;
}

void probes_forget(Probes *probes, uint32_t stream) {
        static const uint8_t nobody[TRACEPOINT_LISTENERS_MAX];

        probes->bpf->bss->watches[stream].flags = 0;
        follow_forks(probes);
        for (size_t i = 0; i < TRACEPOINTS_MAX; i++) {
                uint8_t *listeners = probes->bpf->bss->listeners[i];
                uint8_t *place = memchr(listeners, (int) stream, TRACEPOINT_LISTENERS_MAX);

                if (place)
                        *place = 0;
                if (place && memcmp(listeners, nobody, sizeof(nobody)) == 0)
                        meter_close(&probes->attachments[i].meter);
        }
}

struct pace *probes_read_paces(const Probes *probes, uint32_t stream) {
        struct pace *paces = memory_new(struct pace, probes->n_cpus);

        bpf_map_lookup_elem(bpf_map__fd(probes->bpf->maps.paces), &stream, paces);
        return paces;
}
