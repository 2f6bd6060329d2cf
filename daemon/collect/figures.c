#include "daemon/collect/figures.h"

#include <fcntl.h>
#include <sys/sysinfo.h>

#include "proto/base/clock.h"
#include "proto/base/text.h"

#define FIGURE_FILE_MAX_BYTES (4 * MIB)

void figures_init(Figures *figures, Sampler *sampler, Processes *processes, Timeline *window) {
        static const char *const paths[FIGURE_FILES] = { "/proc/stat", "/proc/pressure/cpu", "/proc/pressure/memory",
                                                         "/proc/pressure/io" };

        *figures = (Figures){ .sampler = sampler, .throttling = { processes, window } };
        for (size_t i = 0; i < FIGURE_FILES; i++)
                figures->fds[i] = open(paths[i], O_RDONLY | O_CLOEXEC);
}

void figures_deinit(Figures *figures) {
        for (size_t i = 0; figures->sampler && i < FIGURE_FILES; i++)
                closep(&figures->fds[i]);
        array_deinit(&figures->text);
        throttling_deinit(&figures->throttling);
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

/* The first line is "cpu  USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ...". Returns the runnable threads but this.
 */
static uint64_t read_stat(Figures *figures, Span *totals) {
        char *text = reread(figures, figures->fds[FIGURE_FILE_STAT]), *rest = text + strcspn(text, " ");
        uint64_t tick_ns = NS_PER_SEC / (uint64_t) sysconf(_SC_CLK_TCK), ticks[8];

        for (size_t i = 0; i < ELEMENTSOF(ticks); i++)
                ticks[i] = strtoull(rest, &rest, 10);
        totals->iowait_ns = ticks[4] * tick_ns;
        totals->steal_ns = ticks[7] * tick_ns;
        return MAX(text_number_after(rest, "\nprocs_running "), UINT64_C(1)) - 1;
}

static uint64_t read_pressure(Figures *figures, int file) {
        return text_number_after(reread(figures, figures->fds[file]), "total=") * NS_PER_USEC;
}

/* A counter that falls, as iowait can, has not grown. */
static uint64_t growth(uint64_t *total, uint64_t now) {
        uint64_t before = EXCHANGE(*total, now);

        return now - MIN(now, before);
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
        span.throttled_ns = throttling_read(&figures->throttling, span.start_ns, now_ns);
        totals->end_ns = now_ns;
        return span;
}

Span figures_restart(Figures *figures, uint64_t now_ns) {
        figures->totals.end_ns = now_ns - NS_PER_SEC;
        throttling_deinit(&figures->throttling);

        Span span = figures_read(figures, now_ns);
        return (Span){
                .start_ns = now_ns,
                .end_ns = now_ns + NS_PER_SEC,
                .load_ns = span.load_ns,
                .runnable_ns = span.runnable_ns,
                .uninterruptible_ns = span.uninterruptible_ns,
        };
}
