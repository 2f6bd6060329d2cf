/* bench-history STATE_DIR: writes the history of a week on a host whose 16 CPUs are always busy, up to now.
 *
 * The last few minutes are appended and summed as the daemon does it, and timed. That would take hours for the rest, so
 * each older slice is written at its own level, and their contents repeat with a period longer than any query reads. */
#include <math.h>

#include "daemon/keep/history/history-dir.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"

#define CPUS 16
#define FREQUENCY 99
#define SERVICES 16
#define FUNCTIONS_PER_PROGRAM 4000
#define THREAD_NAMES 4
#define BRIEF_PROCESS_SHARE 0.03
#define REPEAT_SLICES 32
#define KERNEL_SHARE 0.25
#define WEEK_NS (NS_PER_SEC * 3600 * 24 * 7)

/* The last program is the kernel. */
typedef struct Host {
        char *names[SERVICES + 1][FUNCTIONS_PER_PROGRAM];
        FrameId frames[SERVICES + 1][FUNCTIONS_PER_PROGRAM]; /* in the profile being made */
        ThreadId threads[SERVICES][THREAD_NAMES];
        uint32_t next_pid;
        bool is_sum; /* of many slices, in which brief processes have lost their PIDs */
} Host;

static char *make_name(void) {
        static const char *const syllables[] = { "ba",  "con", "de",  "ex",  "fil", "get", "hash", "in",  "jo", "key",
                                                 "lo",  "map", "net", "op",  "par", "que", "re",   "set", "to", "un",
                                                 "val", "wri", "ter", "ser", "ion", "ing", "buf",  "st",  "_",  "::" };
        char name[128], *end = name;

        for (long n = 6 + lrand48() % 12; n > 0; n--)
                end = stpcpy(end, syllables[lrand48() % (long) ELEMENTSOF(syllables)]);
        return string_copy(name);
}

/* Low numbers are far more likely. */
static uint32_t draw_skewed(uint32_t n) {
        return (uint32_t) pow(n + 1, drand48()) - 1;
}

static FrameId frame_of(Host *host, Profile *profile, uint32_t program, uint32_t function) {
        FrameId *id = &host->frames[program][function];

        if (!*id) {
                Module module = { .name = profile_add_string(profile, host->names[program][0]),
                                  .kind = program == SERVICES ? MODULE_KERNEL : MODULE_NATIVE };
                Symbol symbol = { .name = profile_add_string(profile, host->names[program][function]),
                                  .module = profile_add_row(profile, ROW_MODULE, &module) };

                *id = profile_add_row(profile, ROW_FRAME,
                                      &(Frame){ .symbol = profile_add_row(profile, ROW_SYMBOL, &symbol) });
        }
        return *id;
}

/* A walk down a fixed call graph, in which each function has a usual callee and seven rare ones. */
static StackId draw_stack(Host *host, Profile *profile, uint32_t program, size_t mean_depth) {
        uint32_t function = 0;
        size_t depth = mean_depth / 2 + (size_t) lrand48() % mean_depth;
        FrameId frames[64];

        for (size_t i = depth; i-- > 0;) {
                uint32_t callee = drand48() < 0.9 ? 0 : 1 + draw_skewed(7);

                frames[i] = frame_of(host, profile, program, function);
                function = ((function * 8 + callee + 1) * 2654435761U >> 8) % FUNCTIONS_PER_PROGRAM;
        }
        return profile_add_stack(profile, frames, depth);
}

static ThreadId make_thread(Host *host, Profile *profile, uint32_t service, uint32_t pid, uint32_t name) {
        _cleanup_free_ char *program = string_format("service%u", service);
        _cleanup_free_ char *cgroup = string_format("/system.slice/%s.service", program);
        Process process = { .pid = pid, .ppid = 1, .start_ns = pid, .uid = 100 + service, .owner = 100 + service };

        process.name = process.executable = profile_add_string(profile, program);
        process.cgroup = profile_add_string(profile, cgroup);
        process.unit = profile_add_string(profile, strrchr(cgroup, '/') + 1);
        return profile_add_row(profile, ROW_THREAD,
                               &(Thread){ .process = profile_add_row(profile, ROW_PROCESS, &process),
                                          .tid = pid + name,
                                          .comm = profile_add_string(profile, host->names[service][1 + name]) });
}

static ThreadId draw_thread(Host *host, Profile *profile, uint32_t service) {
        uint32_t name = draw_skewed(THREAD_NAMES);
        ThreadId *id = &host->threads[service][name];

        if (drand48() < BRIEF_PROCESS_SHARE)
                return make_thread(host, profile, service, host->is_sum ? 0 : 10000 + host->next_pid++, 0);
        return *id = *id ?: make_thread(host, profile, service, 1000 + service * THREAD_NAMES, name);
}

static Profile *make_profile(Host *host, uint64_t start_ns, uint64_t length_ns, uint64_t max_draws) {
        uint64_t n_samples = length_ns / NS_PER_SEC * FREQUENCY * CPUS, n_draws = MIN(n_samples, max_draws);
        Profile *profile = profile_new(0);
        Event event = { .name = profile_add_string(profile, PROFILE_DEFAULT_EVENT), .frequency = FREQUENCY };
        Sample sample = { .time_ns = start_ns, .cpu = PROFILE_CPU_ANY };

        host->is_sum = length_ns > slice_levels[0].length_ns;
        memset(host->frames, 0, sizeof(host->frames));
        memset(host->threads, 0, sizeof(host->threads));
        event.unit = profile_add_string(profile, "nanoseconds");
        sample.event = profile_add_row(profile, ROW_EVENT, &event);
        profile->start_ns = start_ns;
        profile->end_ns = start_ns + length_ns;
        profile_add_span(profile, &(Span){ start_ns, profile->end_ns, length_ns, .load_ns = CPUS * length_ns });

        for (uint64_t i = 0; i < n_draws; i++) {
                CpuTotal total = { .time_ns = start_ns, .event = sample.event, .cpu = i % CPUS };
                uint32_t service = draw_skewed(SERVICES);

                sample.thread = draw_thread(host, profile, service);
                sample.user_stack = draw_stack(host, profile, service, 24);
                sample.kernel_stack = drand48() < KERNEL_SHARE ? draw_stack(host, profile, SERVICES, 10) : 0;
                sample.count = n_samples * (i + 1) / n_draws - n_samples * i / n_draws;
                sample.value = sample.count * NS_PER_SEC / FREQUENCY;
                *(sample.kernel_stack ? &total.kernel : &total.user) = sample.count;
                profile_add_sample(profile, &sample);
                profile_add_cpu(profile, &total);
        }
        return profile;
}

static void move_profile(Profile *profile, const SliceFile *slice) {
        profile->start_ns = profile->spans.items->start_ns = slice->start_ns;
        profile->end_ns = profile->spans.items->end_ns = slice->end_ns;
        ARRAY_FOREACH(sample, &profile->samples)
                sample->time_ns = slice->start_ns;
        ARRAY_FOREACH(total, &profile->cpus)
                total->time_ns = slice->start_ns;
}

static int write_level(Host *host, HistoryDir *dir, unsigned level, Span week, uint64_t until_ns, Error *error) {
        uint64_t length_ns = slice_levels[level].length_ns, finest_ns = slice_levels[0].length_ns;
        const SliceFiles *written = &dir->catalog.levels[level];

        for (uint64_t start_ns = week.start_ns; start_ns + length_ns <= until_ns; start_ns += length_ns) {
                SliceFile slice = { .level = level, .start_ns = start_ns, .end_ns = start_ns + length_ns };
                _cleanup_(profile_freep) Profile *profile = NULL;

                if (week.end_ns - slice.end_ns > slice_levels[level].keep_ns)
                        continue;
                if (written->n < REPEAT_SLICES)
                        profile = make_profile(host, start_ns, length_ns, 3 * slice_levels[level].max_rows);
                else if (history_dir_read(dir, &written->items[written->n - REPEAT_SLICES], PART_FULL, &profile,
                                          error) <= 0)
                        return error_set(error, EIO, "history", "cannot read a slice back");

                move_profile(profile, &slice);
                slice.first = (slice.start_ns - week.start_ns) / finest_ns + 1;
                slice.last = (slice.end_ns - week.start_ns) / finest_ns;
                int r = history_dir_write(dir, slice, profile, &(Retention){ .max_size_bytes = UINT64_MAX }, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int append_rest(Host *host, HistoryDir *dir, uint64_t since_ns, uint64_t until_ns, Error *error) {
        Retention retention = { .max_age_ns = WEEK_NS, .max_size_bytes = UINT64_MAX };
        uint64_t length_ns = slice_levels[0].length_ns, cpu_ns = 0, n_rows = 0, n_slices = 0;

        for (uint64_t start_ns = since_ns; start_ns + length_ns <= until_ns; start_ns += length_ns, n_slices++) {
                _cleanup_(profile_freep) Profile *profile = make_profile(host, start_ns, length_ns, UINT64_MAX);
                uint64_t began_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);

                int r = history_dir_append(dir, profile, &retention, error)
                                ?: history_dir_roll_up(dir, &retention, error);
                if (r < 0)
                        return r;
                history_dir_expire(dir, &retention, profile->end_ns);
                cpu_ns += clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
                n_rows += profile->samples.n;
        }
        printf("{\"stacks_per_slice\": %.0f, \"cores\": %g}\n", (double) n_rows / (double) n_slices,
               (double) cpu_ns / (double) (until_ns - since_ns));
        return 0;
}

int main(int argc, char **argv) {
        uint64_t now_ns = clock_now_ns(CLOCK_REALTIME), longest_ns = slice_levels[LEVELS - 1].length_ns;
        Span week = { .start_ns = (now_ns - WEEK_NS) / longest_ns * longest_ns, .end_ns = now_ns };
        uint64_t recent_ns = (now_ns - 180 * NS_PER_SEC) / slice_levels[0].length_ns * slice_levels[0].length_ns;
        _cleanup_(history_dir_close) HistoryDir dir = HISTORY_DIR_INIT;
        static Host host;
        Error error;

        if (argc != 2)
                return log_error("usage: bench-history STATE_DIR"), EXIT_FAILURE;
        for (size_t program = 0; program <= SERVICES; program++)
                for (size_t function = 0; function < FUNCTIONS_PER_PROGRAM; function++)
                        host.names[program][function] = make_name();

        int r = history_dir_open(&dir, argv[1], &error);
        for (unsigned level = 0; r >= 0 && level < LEVELS; level++)
                r = write_level(&host, &dir, level, week, recent_ns, &error);
        if (r < 0 || append_rest(&host, &dir, recent_ns, now_ns, &error) < 0)
                return log_error("%s", error.message), EXIT_FAILURE;
        return EXIT_SUCCESS;
}
