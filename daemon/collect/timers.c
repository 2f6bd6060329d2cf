#include "daemon/collect/timers.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define SIDEBAND_RING_BYTES (256 * KIB)
#define SIDEBAND_SMALL_RING_BYTES (64 * KIB)
#define SIDEBAND_MANY_CPUS 64
#define SIDEBAND_RECORD_MAX_BYTES (5 * KIB)
#define SIDEBAND_QUEUE_MAX_BYTES (16 * MIB)
/* A timer gets a new period once it has taken this many samples. That ends any chance resonance with a program. */
#define VARY_SAMPLES 64
#define VARY_MIN_NS (20 * NS_PER_MSEC)

static size_t ring_bytes(const Timers *timers) {
        return sampler_n_cpus(timers->sampler) > SIDEBAND_MANY_CPUS ? SIDEBAND_SMALL_RING_BYTES : SIDEBAND_RING_BYTES;
}

static size_t mapping_bytes(const Timers *timers) {
        return (size_t) getpagesize() + ring_bytes(timers);
}

static void timer_close(Timers *timers, CpuTimer *timer) {
        timer->source = sd_event_source_disable_unref(timer->source);
        if (timer->ring)
                munmap(TAKE_PTR(timer->ring), mapping_bytes(timers));
        closep(&timer->link_fd);
        closep(&timer->fd);
}

static int timer_setup(Timers *timers, CpuTimer *timer, uint32_t cpu) {
        struct perf_event_attr attr = {
                .type = PERF_TYPE_SOFTWARE,
                .config = PERF_COUNT_SW_CPU_CLOCK,
                .sample_period = sampler_timer_period(NS_PER_SEC / timers->frequency),
                .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                .sample_id_all = true,
                .mmap = true,
                .mmap2 = true,
                .comm = true,
                .comm_exec = true,
                .task = true,
                .ksymbol = true,
                .watermark = true,
                .wakeup_watermark = (uint32_t) ring_bytes(timers) / 2,
        };
        int r;

        timer->fd = sampler_open_event(&attr, -1, cpu);
        if (timer->fd < 0)
                return timer->fd;

        void *ring = mmap(NULL, mapping_bytes(timers), PROT_READ | PROT_WRITE, MAP_SHARED, timer->fd, 0);
        if (ring == MAP_FAILED)
                return -errno;
        timer->ring = ring;

        timer->link_fd = sampler_attach(timers->sampler, timer->fd, NS_PER_SEC / timers->frequency);
        if (timer->link_fd < 0)
                return timer->link_fd;
        r = sd_event_add_io(timers->event, &timer->source, timer->fd, EPOLLIN | EPOLLET, timers->on_filling,
                            timers->userdata);
        if (r < 0)
                return r;
        return ioctl(timer->fd, PERF_EVENT_IOC_ENABLE, 0) < 0 ? -errno : 0;
}

/* A CPU that is offline is no failure. */
static int timer_open(Timers *timers, uint32_t cpu) {
        CpuTimer *timer = &timers->cpus[cpu];

        timer->hotplug_steps = sampler_counter(timers->sampler, COUNTER_HOTPLUG_STEPS(cpu));
        timer->idle = (IdleCheck){};
        int r = timer_setup(timers, timer, cpu);
        if (r < 0)
                timer_close(timers, timer);
        return r == -ENODEV ? 0 : r;
}

static void list_online(Timers *timers) {
        timers->online.n = 0;
        for (uint32_t cpu = 0; cpu < sampler_n_cpus(timers->sampler); cpu++)
                if (timers->cpus[cpu].ring)
                        array_push(&timers->online, cpu);
}

static bool timer_is_to_vary(const Timers *timers, uint32_t cpu) {
        return sampler_counter(timers->sampler, COUNTER_WINDOW_BUSY(cpu)) >= timers->cpus[cpu].n_busy + VARY_SAMPLES;
}

/* No tick comes for a period after a change. Made in a round, that would hide the daemon's own work from the profile.
 */
static void plan_to_vary(Timers *timers) {
        uint64_t delay_ns = MAX(VARY_SAMPLES * NS_PER_SEC / timers->frequency, VARY_MIN_NS);

        if (!alarm_is_set(&timers->vary))
                alarm_set(&timers->vary, clock_now_ns(CLOCK_MONOTONIC) + 2 * sampler_timer_period(delay_ns), 0);
}

static void on_vary(void *userdata) {
        Timers *timers = userdata;

        ARRAY_FOREACH(cpu, &timers->online)
                if (timer_is_to_vary(timers, *cpu)) {
                        uint64_t period_ns = sampler_timer_period(NS_PER_SEC / timers->frequency);

                        ioctl(timers->cpus[*cpu].fd, PERF_EVENT_IOC_PERIOD, &period_ns);
                        timers->cpus[*cpu].n_busy = sampler_counter(timers->sampler, COUNTER_WINDOW_BUSY(*cpu));
                        plan_to_vary(timers);
                }
}

int timers_start(Timers *timers, uint64_t frequency, Error *error) {
        uint32_t n_cpus = sampler_n_cpus(timers->sampler);

        timers->frequency = frequency;
        alarm_init(&timers->vary, timers->event, on_vary, timers);
        timers->cpus = memory_new(CpuTimer, n_cpus);
        for (uint32_t cpu = 0; cpu < n_cpus; cpu++)
                timers->cpus[cpu] = (CpuTimer){ .fd = -1, .link_fd = -1 };

        for (uint32_t cpu = 0; cpu < n_cpus; cpu++) {
                int r = timer_open(timers, cpu);

                if (r >= 0)
                        continue;
                timers_stop(timers);
                if (r == -EACCES || r == -EPERM)
                        return error_set(error, r, "denied",
                                         "the kernel does not let this process sample every CPU: run cpuprofd as root, "
                                         "or with CAP_PERFMON and CAP_IPC_LOCK (and CAP_SYS_ADMIN where "
                                         "kernel.perf_event_paranoid is above 2)");
                return error_set(error, r, "unsupported", "cannot open the cpu-clock event on CPU %u: %m", cpu);
        }
        list_online(timers);
        return 0;
}

void timers_stop(Timers *timers) {
        for (uint32_t cpu = 0; timers->cpus && cpu < sampler_n_cpus(timers->sampler); cpu++)
                timer_close(timers, &timers->cpus[cpu]);
        free(TAKE_PTR(timers->cpus));
        alarm_deinit(&timers->vary);
        array_deinit(&timers->online);
        array_deinit(&timers->queue);
        array_deinit(&timers->bytes);
        timers->n_taken = 0;
}

/* The kernel reports a loss only once it has room again, by when samples would have met the wrong mappings. */
static void queue_loss(Timers *timers, uint32_t cpu, uint64_t time_ns) {
        struct perf_event_header header = { .type = PERF_RECORD_LOST, .size = sizeof(header) };

        array_push(&timers->queue, (SidebandRecord){ time_ns, cpu, (uint32_t) timers->bytes.n });
        array_append(&timers->bytes, &header, sizeof(header));
}

void timers_follow_hotplug(Timers *timers) {
        for (uint32_t cpu = 0; timers->cpus && cpu < sampler_n_cpus(timers->sampler); cpu++) {
                if (timers->cpus[cpu].hotplug_steps == sampler_counter(timers->sampler, COUNTER_HOTPLUG_STEPS(cpu)))
                        continue;
                timer_close(timers, &timers->cpus[cpu]);

                int r = timer_open(timers, cpu);
                if (r < 0)
                        log_errno(r, "CPU %u came online but cannot be sampled: %m", cpu);
                queue_loss(timers, cpu, clock_now_ns(CLOCK_BOOTTIME));
                list_online(timers);
        }
}

static const struct perf_event_header *record_header(const Timers *timers, const SidebandRecord *record) {
        return (const void *) (timers->bytes.items + record->position);
}

/* Copies the ring's new bytes, which may wrap around its end, and lists the records in them. */
static void timer_read(Timers *timers, uint32_t cpu) {
        struct perf_event_mmap_page *ring = timers->cpus[cpu].ring;
        uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
        size_t size = head - ring->data_tail, start = ring->data_tail % ring_bytes(timers);
        size_t position = timers->bytes.n, unwrapped = MIN(size, ring_bytes(timers) - start);
        const char *data = (const char *) ring + ring->data_offset;

        if (size == 0 || timers->bytes.n + size > SIDEBAND_QUEUE_MAX_BYTES)
                return;
        array_append(&timers->bytes, data + start, unwrapped);
        array_append(&timers->bytes, data, size - unwrapped);
        __atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);

        SidebandRecord record = { .cpu = cpu };
        while (position < timers->bytes.n) {
                record.position = (uint32_t) position;

                const struct perf_event_header *header = record_header(timers, &record);
                position += header->size;
                memcpy(&record.time_ns, timers->bytes.items + position - sizeof(uint64_t), sizeof(uint64_t));
                if (header->type != PERF_RECORD_EXIT)
                        array_push(&timers->queue, record);
        }
        if (size + SIDEBAND_RECORD_MAX_BYTES > ring_bytes(timers))
                queue_loss(timers, cpu, record.time_ns);
}

/* Keeps only the records that were not taken: as a rule none, or the few that came during the last round. */
static void queue_compact(Timers *timers) {
        Bytes kept = {};

        array_remove(&timers->queue, 0, EXCHANGE(timers->n_taken, 0));
        if (timers->queue.n == 0) {
                timers->bytes.n = 0;
                return;
        }
        ARRAY_FOREACH(record, &timers->queue) {
                const struct perf_event_header *header = record_header(timers, record);

                record->position = (uint32_t) kept.n;
                array_append(&kept, header, header->size);
        }
        free(EXCHANGE(timers->bytes, kept).items);
}

static int compare_records(const void *left, const void *right) {
        const SidebandRecord *a = left, *b = right;

        return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->position, b->position);
}

void timers_read(Timers *timers) {
        if (timers->n_taken > 0 && timers->n_taken >= timers->queue.n / 2)
                queue_compact(timers);

        size_t n_before = timers->queue.n;
        ARRAY_FOREACH(cpu, &timers->online) {
                timer_read(timers, *cpu);
                if (timer_is_to_vary(timers, *cpu))
                        plan_to_vary(timers);
        }
        if (timers->queue.n > n_before)
                qsort(timers->queue.items + timers->n_taken, timers->queue.n - timers->n_taken, sizeof(SidebandRecord),
                      compare_records);
}

const struct perf_event_header *timers_take(Timers *timers, uint64_t until_ns, SidebandRecord *ret_record) {
        if (timers->n_taken == timers->queue.n || timers->queue.items[timers->n_taken].time_ns > until_ns)
                return NULL;
        *ret_record = timers->queue.items[timers->n_taken++];
        return record_header(timers, ret_record);
}

bool timers_foresee_change(Timers *timers, uint32_t pid) {
        timers_read(timers);
        for (size_t i = timers->n_taken; i < timers->queue.n; i++) {
                const struct perf_event_header *header = record_header(timers, &timers->queue.items[i]);

                if (header->type == PERF_RECORD_FORK && ((const PerfFork *) header)->tid == pid)
                        return true;
                if (header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC &&
                    ((const PerfComm *) header)->pid == pid)
                        return true;
        }
        return false;
}
