/* The checks of what keeps threads from running: other threads, the hypervisor, memory and disks. */
#include "client/analysis/findings/check.h"
#include "proto/base/memory.h"

#define QUEUE_MIN_THREADS 1.5
#define QUEUE_MIN_FOR_EACH_CORE 0.5
#define QUEUE_MIN_PRESSURE 0.25
#define STEAL_MIN_SHARE 0.1
#define IO_MIN_SHARE 0.2
#define MEMORY_MIN_PRESSURE 0.1

/* A figure of the machine says less about one of its processes. */
static double machine_gravity(const Review *review, double gravity) {
        return query_narrows(review->evidence->query) ? gravity / 2 : gravity;
}

const char *check_run_queue(Review *review) {
        const CpuUsage *usage = &review->machine;
        _cleanup_free_ Series waiting = FIGURE(usage, runnable_ns), pressure = FIGURE(usage, pressure_cpu_ns),
                              excess = series_new(&usage->steps);
        bool has_pressure = series_rate(pressure, steps_stretch(&usage->steps, 0, usage->steps.n)) > 0;

        /* Threads are counted only at a moment in each second, so the kernel's measure of pressure must agree. */
        for (size_t i = 0; i < usage->steps.n; i++) {
                double covered_ns = (double) usage->steps.items[i].covered_ns;

                waiting[i] = MAX(waiting[i] - usage->busy[i], 0.0);
                excess[i] = covered_ns * waiting[i] /
                            MAX(MAX(QUEUE_MIN_THREADS * covered_ns, QUEUE_MIN_FOR_EACH_CORE * usage->busy[i]), 1.0);
                excess[i] = MIN(excess[i], has_pressure ? pressure[i] / QUEUE_MIN_PRESSURE : 2 * covered_ns);
        }

        Stretch stretch = steps_worst(&usage->steps, excess, 1);
        if (!stretch.end || !review_selection_ran(review, stretch))
                return usage->steps.n > 0 && usage->event ? NULL : NOT_SAMPLED;

        const Program *busiest = cpu_usage_busiest(usage, stretch);
        double threads = series_rate(waiting, stretch), busy = MIN(series_rate(usage->busy, stretch), usage->n_cpus);
        bool is_ongoing = review_is_ongoing(review, stretch);
        if (busiest && series_rate(busiest->cpu, stretch) < series_rate(usage->hidden, stretch))
                busiest = NULL;

        const char *cause = busiest ? review_text(review, ", %s of them by %s",
                                                  review_cores(review, MIN(series_rate(busiest->cpu, stretch), busy)),
                                                  review_name(review, usage->profile, busiest->process))
                                    : "";
        const char *use = usage->is_whole_machine
                                  ? review_text(review, " %s of %g cores %s in use%s.", review_cores(review, busy),
                                                usage->n_cpus, is_ongoing ? "are" : "were", cause)
                                  : "";
        review_add(review,
                   (Finding){ "run-queue", machine_gravity(review, 38 + 14 * threads / (threads + busy)),
                              review_text(review, "On average %.0f threads %s for a CPU%s.%s", threads,
                                          is_ongoing ? "wait" : "waited", review_when(review, stretch), use),
                              review_command(review, "report --sort process,pid", NULL, 0, stretch) },
                   usage->profile, busiest ? busiest->process : 0, stretch);
        return NULL;
}

const char *check_steal(Review *review) {
        const CpuUsage *usage = review_widest_usage(review);
        _cleanup_free_ Series steal = FIGURE(usage, steal_ns);
        Stretch stretch = steps_worst(&usage->steps, steal, STEAL_MIN_SHARE * usage->n_cpus);
        double share = MIN(series_rate(steal, stretch) / usage->n_cpus, 1.0);

        if (stretch.end && review_selection_ran(review, stretch))
                review_add(
                        review,
                        (Finding){
                                "steal", 45 + 50 * share,
                                review_text(
                                        review,
                                        "The hypervisor %s %.0f%% of this machine's CPU time%s: its host is overloaded, or caps it.",
                                        review_is_ongoing(review, stretch) ? "takes" : "took", 100 * share,
                                        review_when(review, stretch)),
                                review_command(review, "top", NULL, 0, stretch) },
                        NULL, 0, stretch);
        return usage->steps.n > 0 ? NULL : NOT_SAMPLED;
}

/* The program with the most CPU time in this part of the kernel; 0 if none has enough samples to tell. */
static ProcessId find_busiest_in(const Review *review, Category category, Stretch stretch) {
        const CpuUsage *usage = &review->selected;
        _cleanup_free_ uint64_t *counts = memory_new(uint64_t, usage->programs.n + 1);
        uint64_t most = 2;
        ProcessId busiest = 0;

        ARRAY_FOREACH(sample, &usage->profile->samples) {
                const Process *process = profile_thread_process(usage->profile, sample->thread);
                Stack stack = profile_stack(usage->profile, sample->kernel_stack);
                bool is_in = false;

                if (process->kernel_thread || !stretch_holds(stretch, sample->time_ns))
                        continue;
                for (size_t i = 0; !is_in && i < stack.n; i++)
                        is_in = dictionary_category(review->evidence->dictionary,
                                                    profile_frame_name(usage->profile, stack.frames[i])) == category;

                const Program *program = is_in ? cpu_usage_find(usage, usage->profile, process) : NULL;
                if (program && (counts[program - usage->programs.items] += sample->count) > most)
                        most = counts[program - usage->programs.items], busiest = program->process;
        }
        return busiest;
}

const char *check_io(Review *review) {
        const CpuUsage *usage = review_widest_usage(review);
        _cleanup_free_ Series stalled = FIGURE(usage, pressure_io_ns), iowait = FIGURE(usage, iowait_ns);

        /* Not every kernel measures pressure. */
        for (size_t i = 0; i < usage->steps.n; i++)
                stalled[i] = MAX(stalled[i], iowait[i] / usage->n_cpus);

        Stretch stretch = steps_worst(&usage->steps, stalled, IO_MIN_SHARE);
        if (!stretch.end)
                return usage->steps.n > 0 ? NULL : NOT_SAMPLED;

        const Profile *profile = review->selected.profile;
        ProcessId process = find_busiest_in(review, CATEGORY_BLOCK, stretch);
        double share = MIN(series_rate(stalled, stretch), 1.0);
        bool is_ongoing = review_is_ongoing(review, stretch);
        review_add(review,
                   (Finding){ "io-wait", machine_gravity(review, 40 + 45 * share),
                              review_text(review, "Threads on this machine %s for I/O for %.0f%% of the time%s.%s",
                                          is_ongoing ? "wait" : "waited", 100 * share, review_when(review, stretch),
                                          process ? review_text(review, " The busiest in the block layer is %s.",
                                                                review_name(review, profile, process))
                                                  : ""),
                              is_ongoing && review->evidence->is_live
                                      ? review_command(review, "offcpu", profile, process, (Stretch){})
                                      : review_command(review, "report --kernel-only --sort process,category", NULL, 0,
                                                       stretch) },
                   profile, process, stretch);
        return NULL;
}

const char *check_memory_pressure(Review *review) {
        const CpuUsage *usage = review_widest_usage(review);
        _cleanup_free_ Series pressure = FIGURE(usage, pressure_memory_ns),
                              cpu_pressure = FIGURE(usage, pressure_cpu_ns);
        Stretch stretch = steps_worst(&usage->steps, pressure, MEMORY_MIN_PRESSURE);
        double share = MIN(series_rate(pressure, stretch), 1.0);

        if (stretch.end)
                review_add(
                        review,
                        (Finding){
                                "memory-pressure", machine_gravity(review, 65 + 30 * share),
                                review_text(
                                        review,
                                        "Threads on this machine %s for memory for %.0f%% of the time%s, as the kernel reclaims or swaps.",
                                        review_is_ongoing(review, stretch) ? "stall" : "stalled", 100 * share,
                                        review_when(review, stretch)),
                                review_command(review, "memory", NULL, 0, stretch) },
                        NULL, 0, stretch);
        /* Some thread always waits for a CPU for a moment. */
        return stretch.end || series_rate(cpu_pressure, steps_stretch(&usage->steps, 0, usage->steps.n)) > 0
                       ? NULL
                       : "the kernel gave no figures of pressure";
}
