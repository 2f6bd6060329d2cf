/* Replays two minutes of a busy host with 256 CPUs into the window, and times its queries. The stacks are kernel ones
 * with made-up names, as unwinding costs the same on any number of CPUs and is measured at the full rate elsewhere. */
#include <fcntl.h>

#include "daemon/keep/window.h"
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

static void add_sample(Window *window, Image *image, Dice *dice, uint32_t cpu) {
        Dice path = { image->pid * STACKS_PER_THREAD + roll(dice, 1 + roll(dice, STACKS_PER_THREAD)) };
        Actor actor = { image, image->pid * THREADS_PER_PROCESS + roll(dice, THREADS_PER_PROCESS) };
        __u64 addresses[FRAMES];

        for (size_t i = 0; i < FRAMES; i++)
                addresses[i] = 0x10010 + 0x100 * roll(&path, 5000);

        Observation observation = {
                .time_ns = window->end_ns - 1,
                .cpu = cpu,
                .actor = store_add_actor(window->store, &actor),
                .kernel_stack = store_add_kernel_stack(window->store, addresses, FRAMES),
        };
        window_add(window, &observation);
        store_unref(window->store, &observation);
}

static void time_query(const Window *window, const char *label, uint64_t seconds, unsigned detail) {
        uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        Profile *profile = window_export(window, window->end_ns - seconds * NS_PER_SEC, window->end_ns, 0, detail);
        _cleanup_(packer_deinit) Packer packer = {};

        profile_encode(profile, true, &packer);
        profile_free(profile);
        printf("%-28s %s: %.0f ms, %zu KiB\n", "", label,
               1e3 * ns_to_seconds(clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns), packer.bytes.n / KIB);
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
        Store store = { .kernel = { look_up, name } };
        Window window = { &store, FREQUENCY, 60 * NS_PER_SEC, SIZE_MAX };
        _cleanup_(array_cleanup) CpuList cpus = {};
        Image *images[N_PROCESSES];
        Dice dice = { 1 };

        for (uint32_t i = 0; i < N_PROCESSES; i++)
                images[i] = image_new(&store, &(Image){ .pid = i + 1 });
        for (uint32_t cpu = 0; cpu < N_CPUS; cpu++)
                array_push(&cpus, cpu);
        for (unsigned tick = 0; tick < SECONDS * FREQUENCY; tick++) {
                window_advance(&window, window.end_ns + NS_PER_SEC / FREQUENCY, &cpus);
                for (uint32_t cpu = 0; cpu < N_CPUS; cpu++)
                        add_sample(&window, images[roll(&dice, N_PROCESSES)], &dice, cpu);
        }
        printf("%-28s %6.2f%% of a core %5zu MiB in the window\n", "256 CPUs, replayed",
               100 * ns_to_seconds(clock_now_ns(CLOCK_THREAD_CPUTIME_ID)) / SECONDS, window_size_bytes(&window) / MIB);

        time_query(&window, "the last second, by CPU", 1, DETAIL_CPU);
        time_query(&window, "the whole window", 60, 0);
        printf("%-28s peak with those queries: %lu MiB\n", "", peak_mib());

        window_deinit(&window);
        for (size_t i = 0; i < N_PROCESSES; i++)
                image_unref(&store, images[i]);
        store_deinit(&store);
        return 0;
}
