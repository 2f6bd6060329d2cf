#include "client/top/notices.h"

#include "client/analysis/warnings.h"
#include "proto/base/clock.h"

Load load_of(const Selection *selection) {
        const Span *span = &selection->span;
        double covered_ns = (double) (span->covered_ns ?: 1), n_cpus = 0, all = 0;

        ARRAY_FOREACH(cpu, &selection->cpus) {
                uint64_t samples = cpu->all_user + cpu->all_kernel + cpu->hidden + cpu->idle;

                all += (double) samples;
                n_cpus += samples > 0 || !selection->idle;
        }
        n_cpus = MAX(n_cpus, 1.0);
        return (Load){
                .average = (double) span->load_ns / covered_ns,
                .runnable = (double) span->runnable_ns / covered_ns,
                .uninterruptible = (double) span->uninterruptible_ns / covered_ns,
                .busy = selection->idle ? 1 - (double) selection->idle / MAX(all, 1.0)
                                        : selection_cpu_percent(selection, (uint64_t) all) / 100 / n_cpus,
                .iowait = (double) span->iowait_ns / covered_ns / n_cpus,
                .steal = (double) span->steal_ns / covered_ns / n_cpus,
                .pressure_cpu = (double) span->pressure_cpu_ns / covered_ns,
                .pressure_memory = (double) span->pressure_memory_ns / covered_ns,
                .pressure_io = (double) span->pressure_io_ns / covered_ns,
                .throttled = (double) span->throttled_ns / covered_ns,
                .n_cpus = n_cpus,
        };
}

const char *load_explain(const Load *load) {
        if (load->throttled >= STALL_NOTABLE)
                return "A cgroup is held back by its CPU limit";
        if (load->steal >= STALL_NOTABLE)
                return "The hypervisor takes CPU time from this machine";
        if (load->pressure_memory >= STALL_NOTABLE)
                return "Threads are stalled for memory";
        if (load->uninterruptible >= MAX(load->busy * load->n_cpus, 0.9))
                return "The load is mostly threads in uninterruptible sleep";
        if (MAX(load->iowait, load->pressure_io) >= MAX(load->busy, STALL_NOTABLE))
                return "Threads wait for I/O more than they run";
        if (load->runnable >= 4 * load->n_cpus && load->pressure_cpu >= STALL_NOTABLE)
                return "Threads wait for a CPU more than they run";
        return NULL;
}

static void add_warnings(const Viewer *viewer, const Selection *selection, Lines *notices) {
        const Profile *rows = selection->rows;

        ARRAY_FOREACH(timed, &selection->buffer->warnings) {
                const Warning *warning = &timed->warning;

                if ((timed->until_ns > selection->range.since_ns || !selection->buffer->window_ns) &&
                    warning_bears_on(rows, warning, &viewer->feed.source->query))
                        line_format(lines_add(notices), ROLE_WARNING, "%s: %s%s%s", profile_string(rows, warning->code),
                                    profile_string(rows, warning->message), warning->fix ? "; " : "",
                                    profile_string(rows, warning->fix));
        }
}

void notices_collect(const Viewer *viewer, Lines *notices) {
        const Selection *selection = viewer_cpu_selection(viewer);
        const Stream *stream = viewer_stream(viewer);
        Load load = load_of(selection);

        if (viewer->feed.retry_ns && (viewer->feed.is_live || stream->method))
                line_format(lines_add(notices), ROLE_WARNING, "Reconnecting: %s",
                            viewer->feed.disconnect_error.message);
        else if (feed_silence_ns(&viewer->feed))
                line_format(lines_add(notices), ROLE_WARNING, "The daemon has sent nothing for %.0f s.",
                            ns_to_seconds(feed_silence_ns(&viewer->feed)));
        else if (stream->error.message[0])
                line_add(lines_add(notices), ROLE_WARNING, stream->error.message);
        else if (stream->method && !stream->buffer.n_messages && !stream->buffer.window_ns)
                line_add(lines_add(notices), ROLE_LABEL, "Reading history…");
        else if (viewer_is_collecting(viewer))
                line_add(lines_add(notices), ROLE_LABEL, "Collecting the first samples…");

        if (viewer->dictionary_problem.message[0])
                line_add(lines_add(notices), ROLE_WARNING, viewer->dictionary_problem.message);
        add_warnings(viewer, &viewer->selection, notices);
        if (selection->buffer != viewer->selection.buffer && viewer->selection.buffer->warnings.n == 0)
                add_warnings(viewer, selection, notices);

        /* The finding is about all that the viewer has, which is not what a narrowed view shows. */
        const Settings *settings = &viewer->settings;
        if (viewer->headline.text && settings->focus.n == 0 && !*settings->filter.text && settings->space == SPACE_BOTH)
                line_format(lines_add(notices), ROLE_STRONG, "why: %s", viewer->headline.text);
        else if (load_explain(&load) && viewer->pane->view != &waits_view)
                line_format(lines_add(notices), ROLE_WARNING, "%s: see the Waits view (7).", load_explain(&load));
}
