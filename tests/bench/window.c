/* Replays two minutes of a busy host with 256 CPUs into the window, and times its queries. The stacks are kernel ones
 * with made-up names, as unwinding costs the same on any number of CPUs and is measured at the full rate elsewhere. */
#include <fcntl.h>

#include "daemon/keep/snapshot.h"
#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/wire/profile-codec.h"
#include "tests/unit/dice.h"

#define N_CPUS 256
#define FREQUENCY 99
#define SECONDS 120
#define N_PROCESSES 500
#define THREADS_PER_PROCESS 8
#define STACKS_PER_THREAD 40
#define FRAMES 24

static const char *look_up(void *buffer, uint64_t address) {
        sprintf(buffer, "function_%u+0x%x/0x100", (unsigned) address >> 8, (unsigned) address & 0xff);
        return buffer;
}

static void add_sample(Timeline *window, ProcessRef process, Dice *dice, uint32_t cpu) {
        Store *store = &window->shared->store;
        Dice path = { process * STACKS_PER_THREAD + roll(dice, 1 + roll(dice, STACKS_PER_THREAD)) };
        uint32_t tid = process * THREADS_PER_PROCESS + roll(dice, THREADS_PER_PROCESS);
        __u64 addresses[FRAMES];

        for (size_t i = 0; i < FRAMES; i++)
                addresses[i] = 0x10010 + 0x100 * roll(&path, 5000);

        ThreadStack stack = { store_add_thread(store, process, tid, ""),
                              store_add_kernel_stack(store, 0, addresses, FRAMES) };
        timeline_add(window, 0, &(Observation){ .time_ns = window->end_ns - 1, .cpu = cpu, .stack = stack }, NULL);
        store_unref(store, stack);
}

static double thread_ms(void) {
        return 1e3 * ns_to_seconds(clock_now_ns(CLOCK_THREAD_CPUTIME_ID));
}

static void time_query(Timeline *window, const char *label, uint64_t seconds, unsigned detail) {
        double start_ms = thread_ms();
        _cleanup_(snapshot_freep) Snapshot *snapshot =
                snapshot_new(window, (Range){ window->end_ns - seconds * NS_PER_SEC, window->end_ns });
        _cleanup_(packer_deinit) Packer packer = {};

        snapshot_set_event(snapshot, 0, PROFILE_DEFAULT_EVENT, "nanoseconds", (Event){}, NS_PER_SEC / FREQUENCY);

        double snapshot_ms = thread_ms() - start_ms;
        Profile *profile = snapshot_export(snapshot, &ACCESS_ALL, &(Query){ .detail = detail });
        profile_encode(profile, true, &packer);
        profile_free(profile);
        printf("%-28s %s: %.0f ms, of which %.1f on the event loop; %zu KiB\n", "", label, thread_ms() - start_ms,
               snapshot_ms, packer.bytes.n / KIB);
}

/* getrusage() would also count the program that started this one. */
static unsigned long peak_mib(void) {
        _cleanup_free_ char *status = NULL;

        if (file_read(AT_FDCWD, "/proc/self/status", MIB, &status, NULL) < 0)
                abort();
        return strtoul(strstr(status, "VmHWM:") + strlen("VmHWM:"), NULL, 10) / 1024;
}

int main(void) {
        char name[64];
        Timelines shared = { STORE_INIT, SIZE_MAX };
        _cleanup_(array_cleanup) CpuList cpus = {};
        Timeline window;
        Dice dice = { 1 };

        shared.store.kernel = (KernelNames){ look_up, name };
        timeline_init(&window, &shared, &(EntryFormat){}, 0);
        for (uint32_t i = 0; i < N_PROCESSES; i++)
                store_add_process(&shared.store, (StoredProcess){ .pid = i + 1 });
        for (uint32_t cpu = 0; cpu < N_CPUS; cpu++)
                array_push(&cpus, cpu);
        timeline_set_cpus(&window, &cpus);
        for (unsigned tick = 0; tick < SECONDS * FREQUENCY; tick++) {
                timeline_advance(&window, window.end_ns + NS_PER_SEC / FREQUENCY);
                timeline_trim(&window, window.end_ns - MIN(window.end_ns, 63 * NS_PER_SEC));
                for (uint32_t cpu = 0; cpu < N_CPUS; cpu++)
                        add_sample(&window, 1 + roll(&dice, N_PROCESSES), &dice, cpu);
        }
        printf("%-28s %6.2f%% of a core %5zu MiB in the window\n", "256 CPUs, replayed", thread_ms() / 10 / SECONDS,
               shared.store.size_bytes / MIB);

        time_query(&window, "the last second, by CPU", 1, DETAIL_CPU);
        time_query(&window, "the whole window", 60, 0);
        printf("%-28s peak with those queries: %lu MiB\n", "", peak_mib());

        timeline_deinit(&window);
        timelines_deinit(&shared);
        return 0;
}
