#include "daemon/instruments/events/meter.h"

#include <bpf/bpf.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "daemon/base/job.h"
#include "proto/base/memory.h"

/* What read() gives for the format that is asked for below. */
typedef struct Count {
        uint64_t value, enabled_ns, running_ns;
} Count;

static struct perf_event_attr code_attr(const EventSpec *spec, const EventCode *code, const MeterSettings *settings) {
        return (struct perf_event_attr){
                .size = sizeof(struct perf_event_attr),
                .disabled = true,
                .type = code->type,
                .config = code->config[0],
                .config1 = code->config[1],
                .config2 = code->config[2],
                .sample_period = settings->period ?: settings->frequency,
                .freq = !settings->period && settings->frequency,
                .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
                .precise_ip = spec->is_precise,
                .sample_type = spec->is_precise ? PERF_SAMPLE_CALLCHAIN : 0, /* bpf_get_stack() then needs it */
                .inherit = !settings->per_cpu,
                .exclude_user = spec->exclude_user,
                .exclude_kernel = spec->exclude_kernel,
                .exclude_hv = spec->exclude_user || spec->exclude_kernel,
        };
}

/* Unlike the window's events it names no clock, as hardware counters refuse CLOCK_BOOTTIME. */
static int event_open(struct perf_event_attr *attr, pid_t pid, uint32_t cpu) {
        long fd = syscall(SYS_perf_event_open, attr, pid, (int) cpu, -1, PERF_FLAG_FD_CLOEXEC);

        /* Apple's cores cannot count in guests, while uncore PMUs refuse to leave anything out. */
        if (fd < 0 && errno == EOPNOTSUPP && !attr->exclude_guest) {
                attr->exclude_guest = true;
                return event_open(attr, pid, cpu);
        }
        return fd < 0 ? -errno : (int) fd;
}

/* A PMU of one kind of core lists its CPUs. One that serves a whole socket lists a single CPU of each. */
static CpuList pmu_cpus(const Inventory *inventory, const char *pmu) {
        _cleanup_free_ char *text =
                inventory_read_pmu(inventory, pmu, ".", "cpus") ?: inventory_read_pmu(inventory, pmu, ".", "cpumask");
        CpuList cpus = {};

        if (text)
                parse_cpu_list(text, &cpus);
        return cpus;
}

static bool machine_lacks(int r) {
        return r == -ENOENT || r == -EOPNOTSUPP || r == -EINVAL || r == -ENODEV || r == -ENXIO || r == -ENOSYS;
}

static int open_part(Meter *meter, struct perf_event_attr attr, const Scope *scope, size_t index,
                     const MeterSettings *settings) {
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = settings->cookie);
        const ScopeThread *thread = meter->per_cpu ? NULL : &scope->threads.items[index];
        uint32_t place = thread ? thread->tid : scope->cpus.items[index];
        _cleanup_close_ int fd = -1;
        int link_fd = -1;

        attr.enable_on_exec = meter->starts_at_exec;
        fd = thread ? event_open(&attr, (pid_t) place, METER_ANY_CPU) : event_open(&attr, -1, place);
        if (fd < 0)
                return fd;
        if (thread && !scope_holds(scope, thread))
                return -ESRCH;
        if (attr.sample_period && (link_fd = bpf_link_create(settings->program_fd, fd, BPF_PERF_EVENT, &options)) < 0)
                return link_fd;
        array_push(&meter->parts, (MeterPart){ TAKE_FD(fd), link_fd, place });
        return 0;
}

static int compare_parts(const void *a, const void *b) {
        return COMPARE(((const MeterPart *) a)->place, ((const MeterPart *) b)->place);
}

int meter_open(Meter *meter, const Inventory *inventory, const EventSpec *spec, const Scope *scope,
               const MeterSettings *settings, Error *error) {
        bool exited = false;

        *meter = (Meter){
                .per_cpu = settings->per_cpu,
                .is_tracepoint = event_spec_is(spec, PERF_TYPE_TRACEPOINT),
                .starts_at_exec = scope->held_pid && !settings->per_cpu,
        };
        for (const EventCode *code = spec->codes; code < spec->codes + spec->n_codes; code++) {
                _cleanup_(array_cleanup) CpuList served = pmu_cpus(inventory, code->pmu);

                for (size_t i = 0; i < (meter->per_cpu ? scope->cpus.n : scope->threads.n); i++) {
                        if (meter->per_cpu && !cpu_list_allows(&served, scope->cpus.items[i]))
                                continue;

                        int r = open_part(meter, code_attr(spec, code, settings), scope, i, settings);
                        if (r < 0 && r != -ESRCH && !machine_lacks(r))
                                return error_set(error, r, r == -EMFILE ? "limit" : "unsupported",
                                                 "the kernel refused the event '%s': %m", spec->name);
                        exited |= r == -ESRCH;
                }
        }

        array_sort(&meter->parts, compare_parts);
        if (meter->parts.n > 0)
                return 0;
        if (exited)
                return error_set(error, ESRCH, "not-found", "the process has exited");
        return error_set(error, EOPNOTSUPP, "unsupported",
                         "the event '%s' is not supported on this machine; 'cpuprof list' marks those that are, and "
                         "cpu-clock always is",
                         spec->name);
}

static void *close_parts(void *userdata) {
        _cleanup_free_ Meter *meter = userdata;

        ARRAY_FOREACH(part, &meter->parts)
                closep(&part->fd);
        array_deinit(&meter->parts);
        return NULL;
}

/* Closing a tracepoint's last event waits for RCU, tens of milliseconds each time, so a thread does it. */
void meter_close(Meter *meter) {
        Meter *closing = memory_copy(meter, sizeof(*meter));

        ARRAY_FOREACH(part, &meter->parts)
                closep(&part->link_fd);
        if (meter->is_tracepoint)
                job_detach(close_parts, closing);
        else
                close_parts(closing);
        *meter = (Meter){};
}

void meter_start(const Meter *meter) {
        ARRAY_FOREACH(part, &meter->parts)
                if (!meter->starts_at_exec)
                        ioctl(part->fd, PERF_EVENT_IOC_ENABLE, 0);
}

/* Adds up events that take turns. On a hybrid CPU a thread's are all enabled throughout, and each runs while the thread
 * is on its kind of core: only the time in which none of them ran is missing. */
static Count read_parts(const MeterPart *parts, size_t n) {
        Count sum = {}, count;

        for (size_t i = 0; i < n; i++)
                if (read(parts[i].fd, &count, sizeof(count)) == sizeof(count))
                        sum = (Count){ sum.value + count.value, MAX(sum.enabled_ns, count.enabled_ns),
                                       sum.running_ns + count.running_ns };

        sum.running_ns = MIN(sum.running_ns, sum.enabled_ns);
        if (sum.running_ns > 0 && sum.running_ns < sum.enabled_ns)
                sum.value = (uint64_t) ((double) sum.value * (double) sum.enabled_ns / (double) sum.running_ns);
        return sum;
}

/* The events of one CPU, as those of several memory controllers, run side by side, so each is scaled by itself. */
Readings meter_read(const Meter *meter) {
        const MeterPart *parts = meter->parts.items;
        Readings readings = {};

        for (size_t i = 0, n; i < meter->parts.n; i += n) {
                uint32_t cpu = meter->per_cpu ? parts[i].place : METER_ANY_CPU;

                for (n = 1; !meter->per_cpu && i + n < meter->parts.n && parts[i + n].place == parts[i].place;)
                        n++;
                if (readings.n == 0 || readings.items[readings.n - 1].cpu != cpu)
                        array_push(&readings, (Reading){ cpu });

                Count count = read_parts(parts + i, n);
                Reading *reading = &readings.items[readings.n - 1];
                reading->value += count.value;
                reading->enabled_ns += count.enabled_ns;
                reading->running_ns += count.running_ns;
        }
        return readings;
}

bool meter_probe(const Inventory *inventory, const EventSpec *spec) {
        for (const EventCode *code = spec->codes; code < spec->codes + spec->n_codes; code++) {
                _cleanup_(array_cleanup) CpuList served = pmu_cpus(inventory, code->pmu);
                struct perf_event_attr attr =
                        code_attr(spec, code, &(MeterSettings){ .per_cpu = true, .frequency = spec->is_precise });
                _cleanup_close_ int fd =
                        event_open(&attr, -1, served.n > 0 ? served.items[0] : (uint32_t) sched_getcpu());

                if (fd >= 0)
                        return true;
        }
        return false;
}
