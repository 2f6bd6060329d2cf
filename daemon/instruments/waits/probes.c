#include "daemon/instruments/waits/probes.h"

#include <bpf/bpf.h>
#include <stdatomic.h>

#include "bpf/waits.skel.h"
#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

/* The rates at which stacks are taken under a storm. */
#define STACKS_PER_CPU_SECOND 1000
#define STACKS_PER_SECOND 8000

/* A scan waits for room in the ring in steps, and gives up after so many. */
#define SCAN_PAUSE_USEC 5000
#define SCAN_PAUSES_MAX 2000
#define THREADS_PER_READ 512

struct WaitProbes {
        struct waits_bpf *bpf;
        struct bpf_link *scan_link;
};

DEFINE_CLEANUP(WaitProbes *, wait_probes_free)

static int wait_probes_load(WaitProbes *probes, const Sampler *sampler, uint32_t stream, bool reads_memory) {
        waits_bpf__destroy(probes->bpf);

        struct waits_bpf *bpf = probes->bpf = waits_bpf__open();
        uint64_t n_online = (uint64_t) MAX(sysconf(_SC_NPROCESSORS_ONLN), 1L);
        int r;

        if (!bpf)
                return -errno ?: -EIO;
        bpf->rodata->wait_settings = (struct wait_settings){
                .stack_cost_ns = MAX(NS_PER_SEC / STACKS_PER_CPU_SECOND, n_online * NS_PER_SEC / STACKS_PER_SECOND),
                .stream = stream,
        };
        bpf_program__set_autoload(reads_memory ? bpf->progs.scan_kernel_only : bpf->progs.scan, false);
        if ((r = sampler_share_maps(sampler, bpf->obj, &bpf->rodata->settings)) < 0 || (r = waits_bpf__load(bpf)) < 0)
                return r;
        probes->scan_link = bpf_program__attach(reads_memory ? bpf->progs.scan : bpf->progs.scan_kernel_only);
        return probes->scan_link ? 0 : -errno;
}

int wait_probes_new(const Sampler *sampler, uint32_t stream, WaitProbes **ret_probes, Error *error) {
        _cleanup_(wait_probes_freep) WaitProbes *probes = memory_new(WaitProbes, 1);
        /* A kernel before 5.18 cannot read the memory of a thread that sleeps. */
        int r = wait_probes_load(probes, sampler, stream, true) == 0 ? 0
                                                                     : wait_probes_load(probes, sampler, stream, false);
        struct waits_bpf *bpf = probes->bpf;

        if (r < 0)
                return error_set(error, r, "unsupported",
                                 "the kernel refused the BPF programs that trace waits (%m): run cpuprofd with "
                                 "CPUPROF_BPF_LOG=1 to see why");
        if (!(bpf->links.on_fork = bpf_program__attach(bpf->progs.on_fork)) ||
            !(bpf->links.on_waking = bpf_program__attach(bpf->progs.on_waking)) ||
            !(bpf->links.on_switch = bpf_program__attach(bpf->progs.on_switch)))
                return error_set(error, errno, "unsupported", "cannot attach to the scheduler's tracepoints: %m");
        if ((bpf->links.on_contention_end = bpf_program__attach(bpf->progs.on_contention_end)))
                bpf->links.on_contention_begin = bpf_program__attach(bpf->progs.on_contention_begin);

        *ret_probes = TAKE_PTR(probes);
        return 0;
}

void wait_probes_free(WaitProbes *probes) {
        if (!probes)
                return;
        bpf_link__destroy(probes->scan_link);
        waits_bpf__destroy(probes->bpf);
        free(probes);
}

bool wait_probes_see_kernel_locks(const WaitProbes *probes) {
        return probes->bpf->links.on_contention_begin;
}

/* A verdict that is reached meanwhile belongs to the old generation, and dies with it. */
void wait_probes_set_scopes(WaitProbes *probes, const struct wait_scope *scopes, size_t n) {
        struct waits_bpf__bss *shared = probes->bpf->bss;

        for (size_t i = 0; i < n; i++)
                shared->scopes[i] = scopes[i];
        shared->n_scopes = (uint32_t) n;
        atomic_thread_fence(memory_order_seq_cst);
        shared->generation++;
}

void wait_probes_overrule(WaitProbes *probes, uint64_t identity, uint32_t wants) {
        uint32_t slot = WAIT_VERDICT_SLOT(identity);
        uint64_t verdict = identity | wants;

        bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.verdicts), &slot, &verdict, BPF_ANY);
}

int wait_probes_open_scan(WaitProbes *probes, uint64_t since_ns) {
        probes->bpf->bss->asleep_since_ns = since_ns;
        return bpf_iter_create(bpf_link__fd(probes->scan_link));
}

void wait_probes_run_scan(int fd) {
        char nothing;

        for (unsigned n = 0; n < SCAN_PAUSES_MAX && read(fd, &nothing, 1) < 0 && errno == EAGAIN; n++)
                usleep(SCAN_PAUSE_USEC);
}

WaitThreads wait_probes_read_threads(const WaitProbes *probes) {
        uint32_t keys[THREADS_PER_READ], cursor;
        WaitThreads threads = {};

        for (int r = 0, first = true; r == 0; first = false) {
                uint32_t n = THREADS_PER_READ;

                array_reserve(&threads, n);
                r = bpf_map_lookup_batch(bpf_map__fd(probes->bpf->maps.threads), first ? NULL : &cursor, &cursor, keys,
                                         threads.items + threads.n, &n, NULL);
                if (r == 0 || r == -ENOENT)
                        threads.n += n;
        }
        return threads;
}
