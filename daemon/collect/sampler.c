#include "daemon/collect/sampler.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "bpf/memory/record.h"

#include "bpf/sampler.skel.h"
#include "daemon/collect/kernel-types.h"
#include "daemon/collect/memory-probes.h"
#include "daemon/collect/ring.h"
#include "proto/base/kernel.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define TYPICAL_SAMPLE_BYTES (16 * KIB)
#define RING_MIN_BYTES (4 * MIB)
#define RING_MAX_BYTES (64 * MIB)
#define STAGES_MAX 64L
/* The scan for sleeping threads can hang while it holds one. */
#define STAGES_FOR_SCAN 1

struct Sampler {
        struct sampler_bpf *bpf;
        Ring ring;
        SamplerReader *reader;
        void *userdata;
        uint32_t n_cpus;
        MemoryPrograms memory; /* those that are loaded, until they are lent */
        const volatile uint64_t *counters;
        size_t counters_bytes;
};

DEFINE_CLEANUP(Sampler *, sampler_free)

/* libbpf's messages are for developers, who set CPUPROF_BPF_LOG to see them. */
__attribute__((format(printf, 2, 0))) static int print_bpf_log(enum libbpf_print_level level, const char *format,
                                                               va_list arguments) {
        return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

/* About a second of samples. */
static uint64_t ring_size_bytes(uint64_t samples_per_second) {
        uint64_t size = RING_MIN_BYTES;

        while (size < RING_MAX_BYTES && size < samples_per_second * TYPICAL_SAMPLE_BYTES)
                size *= 2;
        return size;
}

static uint32_t pid_namespace(void) {
        struct stat status;

        if (stat("/proc/self/ns/pid", &status) < 0 || status.st_ino == INITIAL_PID_NAMESPACE)
                return 0;
        return (uint32_t) status.st_ino;
}

int sampler_check_kernel(bool allow_unsafe, Error *error) {
        Error cause;
        int r = kernel_check_features(KERNEL_BTF_PATH, &cause);

        if (r < 0)
                return error_set(error, r, cause.code, "%s: %sboot a newer kernel", cause.message,
                                 r == -ENOENT ? "mount /sys, or " : "");
        if (!allow_unsafe && (r = kernel_check_version(kernel_version_running(), &cause)) < 0)
                return error_set(error, r, cause.code,
                                 "%s: boot a newer kernel, or take the risk with --allow-unsafe-kernel", cause.message);
        return 0;
}

static int explain_load_failure(int r, Error *error) {
        if (r == -EPERM || (r == -EACCES && geteuid() != 0))
                return error_set(
                        error, r, "denied",
                        "the kernel does not let this process load BPF programs: run cpuprofd as root, outside "
                        "any unprivileged container, or use the service (systemctl enable --now cpuprofd)");
        return error_set(error, r, "unsupported",
                         "the kernel refused the BPF programs (%m): run cpuprofd with CPUPROF_BPF_LOG=1 to see why");
}

static int sampler_load(Sampler *sampler, uint64_t frequency, uint32_t cgroup_hierarchy) {
        long n_online = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1L);
        _cleanup_close_ int types_fd = memfd_create("cpuprof-types", MFD_CLOEXEC);
        _cleanup_free_ char *types_path = string_format("/proc/self/fd/%d", types_fd);
        LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types_path);
        struct sampler_bpf *bpf = sampler->bpf = types_fd < 0 ? NULL : sampler_bpf__open_opts(&options);
        struct settings settings = {
                .ring_bytes = ring_size_bytes((uint64_t) n_online * frequency),
                .n_stages = (uint32_t) MIN(MIN((long) sampler->n_cpus, 2 * n_online) + 2, STAGES_MAX) + STAGES_FOR_SCAN,
                .pid_namespace = pid_namespace(),
                .cgroup_hierarchy = cgroup_hierarchy,
        };

        if (!bpf)
                return -errno ?: -EIO;
        bpf->rodata->settings = settings;
        bpf_map__set_max_entries(bpf->maps.ring, (uint32_t) settings.ring_bytes);
        bpf_map__set_max_entries(bpf->maps.stages, settings.n_stages);
        bpf_map__set_max_entries(bpf->maps.counters, COUNTERS_SIZE(sampler->n_cpus));
        memory_programs_choose(bpf, sampler->memory);
        return kernel_types_write(types_fd, bpf_object__btf(bpf->obj)) ?: sampler_bpf__load(bpf);
}

int sampler_new(uint64_t frequency, uint32_t cgroup_hierarchy, MemoryPrograms memory, SamplerReader *reader,
                void *userdata, Sampler **ret_sampler, Error *error) {
        _cleanup_(sampler_freep) Sampler *sampler = memory_new(Sampler, 1);
        int r;

        libbpf_set_print(getenv("CPUPROF_BPF_LOG") ? print_bpf_log : NULL);
        r = libbpf_num_possible_cpus();
        if (r < 0)
                return error_set(error, r, "unsupported", "cannot count the CPUs (%m): mount /sys");
        sampler->n_cpus = (uint32_t) MIN(r, CPUS_MAX);

        /* A kernel that refuses the programs of memory can still sample. */
        sampler->memory = memory;
        while ((r = sampler_load(sampler, frequency, cgroup_hierarchy)) < 0 &&
               EXCHANGE(sampler->memory, MEMORY_PROGRAMS_NONE) != MEMORY_PROGRAMS_NONE)
                sampler_bpf__destroy(TAKE_PTR(sampler->bpf));
        if (r < 0)
                return explain_load_failure(r, error);

        sampler->counters_bytes = COUNTERS_SIZE(sampler->n_cpus) * sizeof(uint64_t);
        void *counters =
                mmap(NULL, sampler->counters_bytes, PROT_READ, MAP_SHARED, bpf_map__fd(sampler->bpf->maps.counters), 0);
        if (counters == MAP_FAILED)
                return error_set(error, errno, "unsupported", "cannot map the BPF counters: %m");
        sampler->counters = counters;

        sampler->reader = reader;
        sampler->userdata = userdata;
        r = ring_init(&sampler->ring, sampler->bpf->maps.ring, bpf_map__value_size(sampler->bpf->maps.stages));
        if (r < 0)
                return error_set(error, r, "unsupported", "cannot map the BPF ring buffer: %m");

        sampler->bpf->links.count_uninterruptible = bpf_program__attach(sampler->bpf->progs.count_uninterruptible);
        if (!sampler->bpf->links.count_uninterruptible)
                return error_set(error, errno, "unsupported", "cannot attach a BPF iterator: %m");

        *ret_sampler = TAKE_PTR(sampler);
        return 0;
}

void sampler_free(Sampler *sampler) {
        if (!sampler)
                return;
        if (sampler->counters)
                munmap((void *) sampler->counters, sampler->counters_bytes);
        ring_deinit(&sampler->ring);
        sampler_bpf__destroy(sampler->bpf);
        free(sampler);
}

uint32_t sampler_n_cpus(const Sampler *sampler) {
        return sampler->n_cpus;
}

int sampler_fd(const Sampler *sampler) {
        return bpf_map__fd(sampler->bpf->maps.ring);
}

void sampler_read(Sampler *sampler) {
        const struct record_header *record;
        size_t size_bytes;

        while ((record = ring_peek(&sampler->ring, &size_bytes)) && sampler->reader(sampler->userdata, record))
                ring_advance(&sampler->ring, size_bytes);
}

uint64_t sampler_counter(const Sampler *sampler, uint32_t index) {
        return sampler->counters[index];
}

int sampler_follow_processes(Sampler *sampler, bool follow, Error *error) {
        struct sampler_bpf *bpf = sampler->bpf;
        const struct {
                struct bpf_program *program;
                struct bpf_link **link;
        } probes[] = {
                { bpf->progs.on_exec, &bpf->links.on_exec },
                { bpf->progs.on_exit, &bpf->links.on_exit },
                { bpf->progs.on_hotplug, &bpf->links.on_hotplug },
        };
        uint32_t pid;

        for (size_t i = 0; i < ELEMENTSOF(probes); i++) {
                bpf_link__destroy(TAKE_PTR(*probes[i].link));
                if (follow && !(*probes[i].link = bpf_program__attach(probes[i].program)))
                        return error_set(error, errno, "unsupported", "cannot attach to the tracepoint %s: %m",
                                         bpf_program__section_name(probes[i].program));
        }

        /* Nothing takes a hint away now when its process ends. */
        while (!follow && bpf_map__get_next_key(bpf->maps.hints, NULL, &pid, sizeof(pid)) == 0)
                if (bpf_map__delete_elem(bpf->maps.hints, &pid, sizeof(pid), 0) < 0)
                        break;
        return 0;
}

int sampler_open_event(struct perf_event_attr *attr, pid_t pid, uint32_t cpu) {
        attr->size = sizeof(*attr);
        attr->disabled = true;
        attr->use_clockid = true;
        attr->clockid = CLOCK_BOOTTIME;

        long fd = syscall(SYS_perf_event_open, attr, pid, (int) cpu, -1, PERF_FLAG_FD_CLOEXEC);
        return fd < 0 ? -errno : (int) fd;
}

/* A timer misreads a program whose period is in a simple ratio to its own. So the ratio to `period_ns` is a continued
 * fraction of ones and twos, which no simple fraction comes close to; and it is random, so that no other frequency
 * stays in step. */
uint64_t sampler_timer_period(uint64_t period_ns) {
        uint16_t bits = 0;
        double fraction = 0.5;

        (void) !getrandom(&bits, sizeof(bits), GRND_INSECURE);
        for (int i = 0; i < 13; i++, bits >>= 1)
                fraction = 1 / (1 + (bits & 1) + fraction);
        return period_ns - (uint64_t) ((double) period_ns / (8 + bits + fraction));
}

int sampler_attach(Sampler *sampler, int event_fd, uint64_t period_ns) {
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = period_ns);

        return bpf_link_create(bpf_program__fd(sampler->bpf->progs.on_sample), event_fd, BPF_PERF_EVENT, &options);
}

int sampler_share_maps(const Sampler *sampler, struct bpf_object *object, volatile struct settings *ret_settings) {
        struct bpf_map *map;

        *ret_settings = sampler->bpf->rodata->settings;
        bpf_object__for_each_map(map, object) {
                const struct bpf_map *ours = bpf_object__find_map_by_name(sampler->bpf->obj, bpf_map__name(map));
                bool is_shared = ours && !strstr(bpf_map__name(map), "followed_pages") && !bpf_map__is_internal(map);
                int r = is_shared ? bpf_map__reuse_fd(map, bpf_map__fd(ours)) : 0;

                if (r < 0)
                        return r;
        }
        return 0;
}

struct sampler_bpf *sampler_lend_memory_programs(Sampler *sampler, MemoryPrograms programs) {
        return EXCHANGE(sampler->memory, MEMORY_PROGRAMS_NONE) == programs ? sampler->bpf : NULL;
}

int sampler_hint(Sampler *sampler, pid_t pid, const struct process_hint *hint) {
        const struct bpf_map *hints = sampler->bpf->maps.hints;

        return hint ? bpf_map__update_elem(hints, &pid, sizeof(pid), hint, sizeof(*hint), BPF_ANY)
                    : bpf_map__delete_elem(hints, &pid, sizeof(pid), 0);
}

const char *sampler_kernel_name(void *userdata, uint64_t address) {
        Sampler *sampler = userdata;
        LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));

        if (bpf_prog_test_run_opts(bpf_program__fd(sampler->bpf->progs.name_address), &run) < 0 || run.retval != 0)
                return "";
        return sampler->bpf->bss->kernel_name;
}

uint64_t sampler_count_uninterruptible(Sampler *sampler) {
        _cleanup_close_ int fd = bpf_iter_create(bpf_link__fd(sampler->bpf->links.count_uninterruptible));
        char nothing;

        sampler->bpf->bss->n_uninterruptible = 0;
        while (fd >= 0 && read(fd, &nothing, 1) < 0 && errno == EAGAIN)
                continue;
        return sampler->bpf->bss->n_uninterruptible;
}
