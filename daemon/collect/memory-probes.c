#include "daemon/collect/memory-probes.h"

#include <bpf/bpf.h>

#include "bpf/memory/record.h"

#include "bpf/sampler.skel.h"
#include "daemon/collect/collector.h"
#include "proto/base/kernel.h"
#include "proto/base/memory.h"
#include "proto/model/memory-events.h"

struct MemoryProbes {
        struct sampler_bpf *bpf, *own;  /* the second is NULL if the first is the sampler's */
        ARRAY(struct bpf_link *) links; /* the first is the iterator's */
};

DEFINE_CLEANUP(MemoryProbes *, memory_probes_free)

void memory_programs_choose(struct sampler_bpf *bpf, MemoryPrograms programs) {
        uint64_t page_bytes = (uint64_t) sysconf(_SC_PAGESIZE), n_pages = (uint64_t) sysconf(_SC_PHYS_PAGES);
        struct memory_settings settings = { STREAM_MEMORY, (uint32_t) getpid(), (uint32_t) __builtin_ctzll(page_bytes),
                                            1 };
        KernelVersion kernel = kernel_version_running();
        bool with_stacks = programs == MEMORY_PROGRAMS_STACKS;

        while (page_bytes << settings.block_shift < MEMORY_COUNT_BYTES ||
               n_pages >> settings.block_shift > FOLLOWED_PAGES_MAX)
                settings.block_shift++;
        bpf->rodata->memory_settings = settings;
        bpf_map__set_max_entries(bpf->maps.more_followed_pages,
                                 with_stacks ? (uint32_t) (n_pages >> settings.block_shift) : 1);
        /* Before Linux 6.1, a program in the page allocator cannot safely allocate an entry itself. */
        if (kernel.major > 6 || (kernel.major == 6 && kernel.minor >= 1))
                bpf_map__set_map_flags(bpf->maps.more_followed_pages, BPF_F_NO_PREALLOC);
        bpf_program__set_autoload(bpf->progs.list_sizes, programs != MEMORY_PROGRAMS_NONE);
        bpf_program__set_autoload(bpf->progs.on_signal, programs != MEMORY_PROGRAMS_NONE);
        bpf_program__set_autoload(bpf->progs.on_victim, programs == MEMORY_PROGRAMS_SIZES);
        bpf_program__set_autoload(bpf->progs.on_victim_with_pages, with_stacks);
        bpf_program__set_autoload(bpf->progs.on_page_alloc, with_stacks);
        bpf_program__set_autoload(bpf->progs.on_page_free, with_stacks);
        bpf_program__set_autoload(bpf->progs.list_pages, with_stacks);
}

static int memory_probes_load(MemoryProbes *probes, const Sampler *sampler, MemoryPrograms programs) {
        struct sampler_bpf *bpf = probes->bpf = probes->own = sampler_bpf__open();
        struct bpf_program *program;

        if (!bpf)
                return -errno ?: -EIO;
        bpf_object__for_each_program(program, bpf->obj) bpf_program__set_autoload(program, false);
        memory_programs_choose(bpf, programs);
        return sampler_share_maps(sampler, bpf->obj, &bpf->rodata->settings) ?: sampler_bpf__load(bpf);
}

static int memory_probes_attach(MemoryProbes *probes) {
        __auto_type all = &probes->bpf->progs;
        const struct bpf_program *programs[] = { all->list_sizes,           all->on_signal,    all->on_victim,
                                                 all->on_victim_with_pages, all->on_page_free, all->on_page_alloc };

        for (size_t i = 0; i < ELEMENTSOF(programs); i++) {
                if (!bpf_program__autoload(programs[i]))
                        continue;

                struct bpf_link *link = bpf_program__attach(programs[i]);
                if (!link)
                        return -errno;
                array_push(&probes->links, link);
        }
        return 0;
}

int memory_probes_new(Sampler *sampler, MemoryPrograms programs, MemoryProbes **ret_probes, Error *error) {
        _cleanup_(memory_probes_freep) MemoryProbes *probes = memory_new(MemoryProbes, 1);

        probes->bpf = sampler_lend_memory_programs(sampler, programs);

        int r = probes->bpf ? 0 : memory_probes_load(probes, sampler, programs);
        if (r == 0 && probes->bpf)
                r = memory_probes_attach(probes);
        if (r < 0)
                return error_set(error, r, "unsupported",
                                 "the kernel refused the BPF programs that follow %s (%m): run cpuprofd with "
                                 "CPUPROF_BPF_LOG=1 to see why",
                                 programs == MEMORY_PROGRAMS_STACKS ? "pages" : "memory");
        *ret_probes = TAKE_PTR(probes);
        return 0;
}

void memory_probes_free(MemoryProbes *probes) {
        if (!probes)
                return;
        ARRAY_FOREACH(link, &probes->links)
                bpf_link__destroy(*link);
        array_deinit(&probes->links);
        sampler_bpf__destroy(probes->own);
        free(probes);
}

bool memory_probes_list(MemoryProbes *probes) {
        struct sampler_bpf *bpf = probes->bpf;
        _cleanup_close_ int fd = bpf_iter_create(bpf_link__fd(probes->links.items[0]));
        uint64_t n_unsent = bpf->bss->n_unsent;
        LIBBPF_OPTS(bpf_test_run_opts, run);
        char nothing;

        while (fd >= 0 && read(fd, &nothing, 1) < 0 && errno == EAGAIN)
                continue;
        if (bpf_program__autoload(bpf->progs.list_pages) &&
            bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.list_pages), &run) < 0)
                return false;
        return fd >= 0 && bpf->bss->n_unsent == n_unsent;
}
