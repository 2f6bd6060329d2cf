#include "daemon/collect/figures.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/sysinfo.h>

#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

/* Two readings take time that grows with the machine's threads and cgroups. Each is repeated no sooner than this many
 * times its own cost. */
#define INTERVAL_PER_COST 5000
#define SEARCH_MIN_INTERVAL_NS (3 * NS_PER_SEC)
#define SEARCH_MAX_INTERVAL_NS (300 * NS_PER_SEC)
#define CGROUPS_SEARCHED_MAX 4096
#define LIMITED_CGROUPS_MAX 256
#define FIGURE_FILE_MAX_BYTES (4 * MIB)

void figures_init(Figures *figures, Sampler *sampler) {
        static const char *const paths[FIGURE_FILES] = { "/proc/stat", "/proc/pressure/cpu", "/proc/pressure/memory",
                                                         "/proc/pressure/io" };

        *figures = (Figures){ .sampler = sampler };
        for (size_t i = 0; i < FIGURE_FILES; i++)
                figures->fds[i] = open(paths[i], O_RDONLY | O_CLOEXEC);
}

static void forget_cgroups(Figures *figures) {
        ARRAY_FOREACH(cgroup, &figures->limited)
                free(cgroup->path);
        array_deinit(&figures->limited);
}

void figures_deinit(Figures *figures) {
        for (size_t i = 0; figures->sampler && i < FIGURE_FILES; i++)
                closep(&figures->fds[i]);
        array_deinit(&figures->text);
        forget_cgroups(figures);
}

/* The file's text, or "". */
static char *reread(Figures *figures, int fd) {
        Bytes *text = &figures->text;

        for (size_t wanted = 4 * KIB;; wanted = 2 * text->allocated) {
                array_reserve(text, wanted);

                size_t n = fd < 0 ? 0 : (size_t) MAX(pread(fd, text->items, text->allocated - 1, 0), 0);
                text->items[n] = 0;
                if (n < text->allocated - 1 || n > FIGURE_FILE_MAX_BYTES)
                        return text->items;
        }
}

static uint64_t number_after(const char *text, const char *label) {
        const char *found = strstr(text, label);

        return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

/* The first line is "cpu  USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ...". Returns the runnable threads but this.
 */
static uint64_t read_stat(Figures *figures, Span *totals) {
        char *text = reread(figures, figures->fds[FIGURE_FILE_STAT]), *rest = text + strcspn(text, " ");
        uint64_t tick_ns = NS_PER_SEC / (uint64_t) sysconf(_SC_CLK_TCK), ticks[8];

        for (size_t i = 0; i < ELEMENTSOF(ticks); i++)
                ticks[i] = strtoull(rest, &rest, 10);
        totals->iowait_ns = ticks[4] * tick_ns;
        totals->steal_ns = ticks[7] * tick_ns;
        return MAX(number_after(rest, "\nprocs_running "), UINT64_C(1)) - 1;
}

static uint64_t read_pressure(Figures *figures, int file) {
        return number_after(reread(figures, figures->fds[file]), "total=") * NS_PER_USEC;
}

static uint64_t read_throttled(Figures *figures, const char *path) {
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        const char *text = reread(figures, fd);

        return number_after(text, "\nthrottled_usec ") * NS_PER_USEC + number_after(text, "\nthrottled_time ");
}

/* Lists the cgroups that have a CPU limit. Version 1 has the controller in a hierarchy of its own. */
static void search_cgroups(Figures *figures) {
        bool version_1 = access("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", F_OK) == 0;
        char *roots[] = { version_1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup", NULL };
        FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
        size_t n_searched = 0;

        forget_cgroups(figures);
        if (!walk)
                return;
        for (FTSENT *entry; n_searched < CGROUPS_SEARCHED_MAX && (entry = fts_read(walk));) {
                if (entry->fts_info != FTS_D)
                        continue;

                _cleanup_free_ char *quota = NULL, *path = string_format("%s/%s", entry->fts_path,
                                                                         version_1 ? "cpu.cfs_quota_us" : "cpu.max");
                n_searched++;
                if (file_read_line(path, &quota) < 0) {
                        if (entry->fts_level > 0)
                                fts_set(walk, entry, FTS_SKIP);
                } else if (strtoll(quota, NULL, 10) > 0 && figures->limited.n < LIMITED_CGROUPS_MAX) {
                        char *statistics = string_format("%s/cpu.stat", entry->fts_path);

                        array_push(&figures->limited,
                                   (LimitedCgroup){ statistics, read_throttled(figures, statistics) });
                }
        }
        fts_close(walk);
}

/* A counter that falls, as iowait can, has not grown. */
static uint64_t growth(uint64_t *total, uint64_t now) {
        uint64_t before = EXCHANGE(*total, now);

        return now - MIN(now, before);
}

static uint64_t read_throttling(Figures *figures, uint64_t now_ns) {
        uint64_t sum = 0;

        ARRAY_FOREACH(cgroup, &figures->limited)
                sum += growth(&cgroup->throttled_ns, read_throttled(figures, cgroup->path));
        if (now_ns >= figures->next_search_ns) {
                uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);

                search_cgroups(figures);
                figures->next_search_ns =
                        now_ns + CLAMP((clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) * INTERVAL_PER_COST,
                                       SEARCH_MIN_INTERVAL_NS, SEARCH_MAX_INTERVAL_NS);
        }
        return sum;
}

static uint64_t read_uninterruptible(Figures *figures, uint64_t now_ns) {
        if (now_ns >= figures->next_count_ns) {
                uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);

                figures->n_uninterruptible = sampler_count_uninterruptible(figures->sampler);
                figures->next_count_ns =
                        now_ns + (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) * INTERVAL_PER_COST;
        }
        return figures->n_uninterruptible;
}

Span figures_read(Figures *figures, uint64_t now_ns) {
        Span span = { .start_ns = figures->totals.end_ns, .end_ns = now_ns }, now = {};
        uint64_t length_ns = span.end_ns - span.start_ns;
        Span *totals = &figures->totals;
        struct sysinfo machine = {};

        sysinfo(&machine);
        span.load_ns = (uint64_t) ((double) machine.loads[0] / (1 << SI_LOAD_SHIFT) * (double) length_ns);
        span.runnable_ns = read_stat(figures, &now) * length_ns;
        span.uninterruptible_ns = read_uninterruptible(figures, now_ns) * length_ns;
        span.iowait_ns = growth(&totals->iowait_ns, now.iowait_ns);
        span.steal_ns = growth(&totals->steal_ns, now.steal_ns);
        span.pressure_cpu_ns = growth(&totals->pressure_cpu_ns, read_pressure(figures, FIGURE_FILE_PRESSURE_CPU));
        span.pressure_memory_ns =
                growth(&totals->pressure_memory_ns, read_pressure(figures, FIGURE_FILE_PRESSURE_MEMORY));
        span.pressure_io_ns = growth(&totals->pressure_io_ns, read_pressure(figures, FIGURE_FILE_PRESSURE_IO));
        span.throttled_ns = read_throttling(figures, now_ns);
        totals->end_ns = now_ns;
        return span;
}

Span figures_restart(Figures *figures, uint64_t now_ns) {
        figures->totals.end_ns = now_ns - NS_PER_SEC;

        Span span = figures_read(figures, now_ns);
        return (Span){
                .start_ns = now_ns,
                .end_ns = now_ns + NS_PER_SEC,
                .load_ns = span.load_ns,
                .runnable_ns = span.runnable_ns,
                .uninterruptible_ns = span.uninterruptible_ns,
        };
}
