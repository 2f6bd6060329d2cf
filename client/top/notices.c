#include "client/top/notices.h"

#include "proto/base/clock.h"

Load load_of(const Scene *scene) {
        const Span *span = &scene->span;
        double covered_ns = (double) (span->covered_ns ?: 1), n_cpus = 0, all = 0;

        ARRAY_FOREACH(cpu, &scene->cpus) {
                uint64_t samples = cpu->all_user + cpu->all_kernel + cpu->hidden + cpu->idle;

                all += (double) samples;
                n_cpus += samples > 0 || !scene->idle;
        }
        n_cpus = MAX(n_cpus, 1.0);
        return (Load){
                .average = (double) span->load_ns / covered_ns,
                .runnable = (double) span->runnable_ns / covered_ns,
                .uninterruptible = (double) span->uninterruptible_ns / covered_ns,
                .busy = scene->idle ? 1 - (double) scene->idle / MAX(all, 1.0)
                                    : scene_cpu_percent(scene, (uint64_t) all) / 100 / n_cpus,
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

static void add_warnings(const Scene *scene, Lines *notices) {
        const Profile *rows = scene->catalog->rows;

        ARRAY_FOREACH(dated, &scene->reel->warnings) {
                const Warning *warning = &dated->warning;

                if (dated->until_ns > scene->range.since_ns || !scene->reel->window_ns)
                        line_format(lines_add(notices), ROLE_WARNING, "%s: %s%s%s", profile_string(rows, warning->code),
                                    profile_string(rows, warning->message), warning->fix ? "; " : "",
                                    profile_string(rows, warning->fix));
        }
}

void notices_collect(const Viewer *viewer, Lines *notices) {
        const Scene *scene = viewer_overview(viewer);
        const Stream *stream = viewer_stream(viewer);
        const View *waits = view_find("waits");
        Load load = load_of(scene);

        if (viewer->feed.retry_ns && (viewer->feed.is_live || stream->method))
                line_format(lines_add(notices), ROLE_WARNING, "Reconnecting: %s", viewer->feed.loss.message);
        else if (feed_silence_ns(&viewer->feed))
                line_format(lines_add(notices), ROLE_WARNING, "The daemon has sent nothing for %.0f s.",
                            ns_to_seconds(feed_silence_ns(&viewer->feed)));
        else if (stream->refusal.message[0])
                line_add(lines_add(notices), ROLE_WARNING, stream->refusal.message);
        else if (stream->method && !stream->reel.n_messages && !stream->reel.window_ns)
                line_add(lines_add(notices), ROLE_LABEL, "Reading history…");
        else if (viewer_is_collecting(viewer))
                line_add(lines_add(notices), ROLE_LABEL, "Collecting the first samples…");

        if (viewer->dictionary_problem.message[0])
                line_add(lines_add(notices), ROLE_WARNING, viewer->dictionary_problem.message);
        add_warnings(&viewer->scene, notices);
        if (scene->reel != viewer->scene.reel && viewer->scene.reel->warnings.n == 0)
                add_warnings(scene, notices);
        if (load_explain(&load) && viewer->pane->view != waits)
                line_format(lines_add(notices), ROLE_WARNING, "%s: see the Waits view (7).", load_explain(&load));
}
