/* The checks of what each program does with the CPUs. */
#include "client/analysis/findings/check.h"
#include "proto/base/clock.h"

/* A hog has a thread that is never idle, or much of the machine, or a good part of a machine that is full. */
#define HOG_THREAD_CORES 0.85
#define HOG_SHARE 0.6
#define HOG_SHARE_WHEN_FULL 0.35
#define FULL_SHARE 0.9

#define RISE_FACTOR 2
#define RISE_MIN_CORES 0.25
#define RISE_MIN_SHARE 0.03
#define BASELINE_MIN_NS (3 * NS_PER_SEC)

#define KERNEL_MIN_CORES 0.5
#define KERNEL_MIN_SHARE 0.1
#define KERNEL_MIN_PART 0.6

#define NO_CPU_TIME "the profile has no CPU time"

/* What a program used before. */
typedef struct Baseline {
        const char *when; /* NULL if that is not known */
        double cores;
        bool existed, is_long_ago;
} Baseline;

static bool machine_is_full(const Review *review, const Span *step) {
        const CpuUsage *machine = &review->machine;

        if (machine->steps.n == 0)
                return false;

        size_t i = steps_find(&machine->steps, step->start_ns);
        return series_rate(machine->busy, steps_stretch(&machine->steps, i, i + 1)) >= FULL_SHARE * machine->n_cpus;
}

static Stretch find_hogging(const Review *review, const Program *program) {
        const CpuUsage *usage = &review->selected;
        _cleanup_free_ Series excess = series_new(&usage->steps);

        for (size_t i = 0; i < usage->steps.n; i++) {
                double share = machine_is_full(review, &usage->steps.items[i]) ? HOG_SHARE_WHEN_FULL : HOG_SHARE;

                excess[i] = MAX(program->thread[i] / HOG_THREAD_CORES, program->cpu[i] / (share * usage->n_cpus));
        }
        return steps_worst(&usage->steps, excess, 1);
}

static Baseline baseline_in_past(Review *review, const Program *program) {
        const CpuUsage *past = &review->past;
        const Profile *profile = review->selected.profile;
        Stretch whole = steps_stretch(&past->steps, 0, past->steps.n);

        if (whole.covered_ns < BASELINE_MIN_NS)
                return (Baseline){};

        const Program *earlier = cpu_usage_find(past, profile, profile_process(profile, program->process));
        uint64_t start_ns = MIN(program->start_ns, earlier ? earlier->start_ns : UINT64_MAX);
        uint64_t lived_ns = MIN(whole.end_ns - MIN(start_ns, whole.end_ns), whole.covered_ns);
        bool is_long_ago = whole.end_ns + 1800 * NS_PER_SEC < profile->start_ns;
        return (Baseline){
                is_long_ago ? review->evidence->is_now ? "An hour ago" : "An hour earlier"
                            : review_text(review, "Before %s", review_time(review, profile->start_ns)),
                earlier ? (double) earlier->value / (double) (lived_ns ?: whole.covered_ns) : 0,
                lived_ns >= BASELINE_MIN_NS,
                is_long_ago,
        };
}

/* The step just before the stretch may hold its beginning. */
static Baseline baseline_in_range(const Review *review, const Program *program, Stretch stretch) {
        const Steps *steps = &review->selected.steps;
        Stretch before = steps_stretch(steps, steps_find(steps, program->start_ns), MAX(stretch.first, (size_t) 1) - 1);

        if (before.covered_ns < BASELINE_MIN_NS - NS_PER_SEC)
                return (Baseline){};
        return (Baseline){ "Before that", series_rate(program->cpu, before), true };
}

static bool is_rise(const Review *review, Baseline baseline, double cores) {
        return baseline.existed && cores >= RISE_FACTOR * baseline.cores &&
               cores - baseline.cores >= MAX(RISE_MIN_CORES, RISE_MIN_SHARE * review->selected.n_cpus);
}

/* The one that shows a rise. If both or neither do: an hour earlier, else the time just before the stretch. */
static Baseline find_baseline(Review *review, const Program *program, Stretch stretch) {
        Baseline past = baseline_in_past(review, program), recent = baseline_in_range(review, program, stretch);
        double cores = series_rate(program->cpu, stretch);

        if (is_rise(review, past, cores) != is_rise(review, recent, cores))
                return is_rise(review, past, cores) ? past : recent;
        return past.is_long_ago || !recent.when ? past : recent;
}

/* "xz uses 1.9 of 2 cores, 94% of it in lzma_code. An hour ago it used none." */
static void add_use(Review *review, Finding finding, const Program *program, Stretch stretch) {
        const CpuUsage *usage = &review->selected;
        HotFunction hot = hot_own_function(usage, program->process, stretch);
        Baseline baseline = find_baseline(review, program, stretch);
        double cores = MIN(series_rate(program->cpu, stretch), usage->n_cpus),
               thread = series_rate(program->thread, stretch), chief_share;
        ProcessId chief = cpu_usage_chief_process(usage, program->process, stretch, &chief_share);

        finding.pid = profile_process(usage->profile, chief)->pid;
        finding.summary = review_text(
                review, "%s %s %s of %g cores%s%s%s.%s%s", review_name(review, usage->profile, program->process),
                review_is_ongoing(review, stretch) ? "uses" : "used", review_cores(review, cores), usage->n_cpus,
                thread >= HOG_THREAD_CORES && cores < 1.2 ? " in one thread" : "", review_when(review, stretch),
                review_function(review, hot),
                baseline.when
                        ? review_text(review, " %s it used %s.", baseline.when, review_used(review, baseline.cores))
                        : "",
                finding.pid && program->has_several_pids
                        ? review_text(review, " %s has %.0f%% of the time.",
                                      review_process(review, usage->profile, chief), 100 * chief_share)
                        : "");
        finding.function = hot.name;
        finding.next = review_command(review, "report --children", usage->profile, program->process, stretch);
        review_add(review, finding, usage->profile, program->process, stretch);
}

/* How busy the CPUs are is no secret. */
static void check_hidden_hog(Review *review) {
        const CpuUsage *machine = &review->machine;
        Stretch stretch = steps_worst(&machine->steps, machine->hidden, HOG_SHARE * machine->n_cpus);
        double cores = MIN(series_rate(machine->hidden, stretch), machine->n_cpus);

        if (!stretch.end || query_narrows(review->evidence->query))
                return;

        bool is_secret = profile_totals(machine->profile, 0).hidden > 0;
        review_add(review,
                   (Finding){ "hidden-load", 25 + 20 * cores / machine->n_cpus,
                              review_text(review, "Work %s %s %s of %g cores%s.",
                                          is_secret ? "that is hidden from you" : "outside the daemon's PID namespace",
                                          review_is_ongoing(review, stretch) ? "uses" : "used",
                                          review_cores(review, cores), machine->n_cpus, review_when(review, stretch)),
                              is_secret
                                      ? review_text(review, "sudo %s", review_command(review, "why", NULL, 0, stretch))
                                      : review_command(review, "report --sort process", NULL, 0, stretch) },
                   NULL, 0, stretch);
}

const char *check_hogs(Review *review) {
        const CpuUsage *usage = &review->selected;

        ARRAY_FOREACH(program, &usage->programs) {
                Stretch stretch = find_hogging(review, program);
                double share = MIN(series_rate(program->cpu, stretch) / usage->n_cpus, 1.0);

                if (stretch.end)
                        add_use(review, (Finding){ "cpu-hog", 45 + 40 * share }, program, stretch);
        }
        check_hidden_hog(review);
        return usage->event ? NULL : NO_CPU_TIME;
}

/* Where it used more than half as much as at its peak. */
static Stretch find_peak(const Steps *steps, const Program *program) {
        double peak = 0;

        for (size_t i = 0; i < steps->n; i++)
                peak = MAX(peak, series_rate(program->cpu, steps_stretch(steps, i, MIN(i + 2, steps->n))) *
                                         (i + 2 <= steps->n || steps->n == 1));
        return steps_worst(steps, program->cpu, 0.6 * peak);
}

const char *check_rises(Review *review) {
        const CpuUsage *usage = &review->selected;

        ARRAY_FOREACH(program, &usage->programs) {
                Stretch stretch = find_peak(&usage->steps, program);
                double cores = series_rate(program->cpu, stretch);

                /* Asking for traces makes the daemon rise. */
                if (strcmp(profile_string(usage->profile, profile_process(usage->profile, program->process)->name),
                           "cpuprofd") == 0)
                        continue;
                if (stretch.end && is_rise(review, find_baseline(review, program, stretch), cores))
                        add_use(review,
                                (Finding){ "cpu-rise", 44 + 30 * MIN(cores / usage->n_cpus, 1.0),
                                           .is_restated = find_hogging(review, program).end },
                                program, stretch);
        }
        if (!usage->event)
                return NO_CPU_TIME;
        return steps_stretch(&review->past.steps, 0, review->past.steps.n).covered_ns >= BASELINE_MIN_NS ||
                               usage->steps.n > BASELINE_MIN_NS / NS_PER_SEC + 2
                       ? NULL
                       : "there is no earlier time to compare with";
}

const char *check_kernel_time(Review *review) {
        const CpuUsage *usage = &review->selected;
        const Dictionary *dictionary = review->evidence->dictionary;

        ARRAY_FOREACH(program, &usage->programs) {
                Stretch stretch = steps_worst(&usage->steps, program->kernel,
                                              MAX(KERNEL_MIN_CORES, KERNEL_MIN_SHARE * usage->n_cpus));
                double cores = series_rate(program->kernel, stretch), all = series_rate(program->cpu, stretch);

                if (!stretch.end || cores < KERNEL_MIN_PART * all)
                        continue;

                HotFunction hot = hot_kernel_function(usage, program->process, stretch, dictionary);
                const char *description = hot.name ? dictionary_describe(dictionary, hot.name) : NULL;
                review_add(review,
                           (Finding){ "kernel-time", 30 + 14 * MIN(cores / usage->n_cpus, 1.0),
                                      review_text(review, "%s %s %.0f%% of its CPU time in the kernel%s%s",
                                                  review_name(review, usage->profile, program->process),
                                                  review_is_ongoing(review, stretch) ? "spends" : "spent",
                                                  100 * cores / all, review_when(review, stretch),
                                                  description ? review_text(review, ", %.0f%% of that in %s: %s",
                                                                            100 * hot.share, hot.name, description)
                                                              : "."),
                                      review_command(review, "top --view kernel", usage->profile, program->process,
                                                     stretch),
                                      .function = hot.name },
                           usage->profile, program->process, stretch);
        }
        return usage->event ? NULL : NO_CPU_TIME;
}
