#include "client/top/cpu-bars.h"

#define WIDTH_WITH_WORDS 72
#define WIDTH_WITH_SPLIT 36
#define WIDTH_MIN 15

/* Fractions of one CPU's time. */
typedef struct CpuShare {
        int number; /* -1 for all together */
        double user, kernel, others;
        bool rest_is_idle; /* or it holds what the command line did not select too */
} CpuShare;

typedef ARRAY(CpuShare) CpuShares;

static double share_busy(const CpuShare *share) {
        return share->user + share->kernel + share->others;
}

static uint64_t use_busy(const CpuUse *use) {
        return use->all_user + use->all_kernel + use->hidden;
}

static CpuShare share_of(const Selection *selection, int number, const CpuUse *use, size_t n_cpus) {
        double per_sample = selection_cpu_percent(selection, 1) / 100 / (double) n_cpus;
        double all = (double) (use_busy(use) + use->idle), selected = (double) (use->user + use->kernel);

        /* With processes selected on the command line there are no idle samples, and the time is the measure. */
        if (all > 0 && (selection->idle || per_sample <= 0 || per_sample * all > 1))
                per_sample = 1 / all;
        return (CpuShare){ number, per_sample * (double) use->user, per_sample * (double) use->kernel,
                           per_sample * MAX((double) use_busy(use) - selected, 0.0), !selection->settings->is_partial };
}

/* Samples from history or a file may not know their CPU. The totals still do, but they cannot be narrowed. */
static void shares_collect(const Selection *selection, CpuShares *shares) {
        bool placed = selection->any_cpu.user + selection->any_cpu.kernel == 0;
        bool whole = selection->settings->focus.n == 0 && selection->settings->space == SPACE_BOTH;
        CpuUse sum = { selection->user, selection->kernel, .hidden = use_busy(&selection->any_cpu),
                       .idle = selection->idle };

        ARRAY_FOREACH(counted, &selection->cpus) {
                CpuUse use = *counted;

                if (!placed) {
                        use.user = use.all_user;
                        use.kernel = use.all_kernel;
                }
                if (use_busy(&use) + use.idle > 0 || !selection->idle)
                        array_push(shares, share_of(selection, (int) (counted - selection->cpus.items), &use, 1));
                sum.hidden += use_busy(&use);
        }
        if (!placed && (!whole || use_busy(&selection->any_cpu))) {
                CpuShare all = share_of(selection, -1, &sum, shares->n ?: 1);

                shares->n = 0;
                array_push(shares, all);
        }
}

static void add_bar(Line *line, const CpuShare *share, int digits, int width) {
        _cleanup_(line_deinit) Line figures = {};
        double rest = 100 * MAX(1 - share_busy(share), 0.0);
        int end = line->width + width;
        BarPart parts[] = {
                { ROLE_KERNEL, BAR_KERNEL, share->kernel },
                { ROLE_USER, BAR_USER, share->user },
                { ROLE_OTHERS, BAR_OTHERS, share->others },
        };

        if (width >= WIDTH_WITH_WORDS) {
                line_format(&figures, ROLE_KERNEL, " %3.0f%% kernel", 100 * share->kernel);
                line_format(&figures, ROLE_USER, " %3.0f%% user", 100 * share->user);
                line_format(&figures, ROLE_PLAIN, " %3.0f%% %s", rest, share->rest_is_idle ? "idle" : "rest");
        } else if (width >= WIDTH_WITH_SPLIT) {
                line_format(&figures, ROLE_KERNEL, " %3.0f%%k", 100 * share->kernel);
                line_format(&figures, ROLE_USER, " %3.0f%%u", 100 * share->user);
        } else
                line_format(&figures, ROLE_PLAIN, "%4.0f%%", 100 - rest);

        line_add(line, ROLE_LABEL, width >= WIDTH_WITH_SPLIT ? "CPU " : "");
        if (share->number < 0)
                line_add(line, ROLE_LABEL, "all ");
        else
                line_format(line, ROLE_LABEL, "%*d ", digits, share->number);
        line_add_bar(line, end - line->width - figures.width, parts, ELEMENTSOF(parts), BAR_REST);
        line_append(line, &figures);
}

/* A character for each CPU, or if even that is too much, for the busiest of each few. */
static void draw_dense(const CpuShares *shares, int digits, int width, int max_lines, Lines *lines) {
        static const char *const levels[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
        size_t per_line = (size_t) MAX((width - digits - 5) / 9, 1) * 8;
        size_t per_cell = (shares->n - 1) / (per_line * (size_t) max_lines) + 1;
        Line *line = NULL;

        for (size_t first = 0, cell = 0; first < shares->n; first += per_cell, cell++) {
                const CpuShare *share = &shares->items[first];

                if (cell % per_line == 0)
                        line_format(line = lines_add(lines), ROLE_LABEL, "CPU %*d", digits, share->number);
                for (size_t i = first; i < MIN(first + per_cell, shares->n); i++)
                        share = share_busy(&shares->items[i]) > share_busy(share) ? &shares->items[i] : share;

                Role role = share->kernel > share->user ? ROLE_KERNEL : share->user > 0 ? ROLE_USER : ROLE_OTHERS;
                line_add(line, ROLE_PLAIN, cell % 8 == 0 ? " " : "");
                if (share_busy(share) < 0.02)
                        line_add(line, ROLE_FAINT, BAR_REST);
                else
                        line_add(line, role, levels[(int) MIN(share_busy(share) * 8, 7.0)]);
        }
}

void cpu_bars_draw(const Selection *selection, int width, int max_lines, Lines *lines) {
        _cleanup_(array_cleanup) CpuShares shares = {};

        shares_collect(selection, &shares);
        if (shares.n == 0 || max_lines < 1 || !selection->is_time)
                return;

        int n = (int) shares.n, digits = snprintf(NULL, 0, "%d", shares.items[n - 1].number);
        int n_columns = MAX((n - 1) / max_lines + 1, MIN(width / (WIDTH_WITH_WORDS + 2), n));
        int n_lines = (n - 1) / n_columns + 1, pitch = (width + 2) / n_columns;

        if (pitch - 2 < WIDTH_MIN) {
                draw_dense(&shares, digits, width, max_lines, lines);
                return;
        }
        for (int y = 0; y < n_lines; y++) {
                Line *line = lines_add(lines);

                for (int i = y; i < n; i += n_lines) {
                        line_pad(line, i / n_lines * pitch);
                        add_bar(line, &shares.items[i], digits, pitch - 2);
                }
        }
}
