#include <inttypes.h>

#include "client/analysis/findings/check.h"
#include "client/base/shell.h"
#include "client/base/times.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

/* The last step is short, and some figures are read only once a second. */
#define EDGE_NS (2500 * NS_PER_MSEC)
#define NONE_MAX_CORES 0.005
#define OVER_FACTOR 0.6
#define CLOCK_ONLY_MAX_AGE_NS (12 * 3600 * NS_PER_SEC)

static const struct {
        const char *subject;
        Check *run;
} checks[] = {
        { "CPU hogs", check_hogs },
        { "rises", check_rises },
        { "kernel time", check_kernel_time },
        { "run queues", check_run_queue },
        { "throttling", check_throttling },
        { "steal", check_steal },
        { "forks", check_forks },
        { "I/O wait", check_io },
        { "memory pressure", check_memory_pressure },
        { "memory growth", check_memory_growth },
        { "OOM kills", check_kills },
        { "locks and sleeps", check_waits },
};

const char *review_text(Review *review, const char *format, ...) {
        char *text = string_format_arguments(format);

        array_push(&review->findings->texts, text);
        return text;
}

static const char *copy_unless_empty(Review *review, const char *text) {
        return text && *text ? review_text(review, "%s", text) : NULL;
}

static bool reaches_start(const Review *review, Stretch stretch) {
        return stretch.start_ns <= review->evidence->selected->start_ns + EDGE_NS / 2;
}

static bool reaches_end(const Review *review, Stretch stretch) {
        return stretch.end_ns + EDGE_NS >= review->evidence->selected->end_ns;
}

bool review_is_ongoing(const Review *review, Stretch stretch) {
        return review->evidence->is_now && reaches_end(review, stretch);
}

void review_add(Review *review, Finding finding, const Profile *profile, ProcessId id, Stretch stretch) {
        if (id) {
                const Process *process = profile_process(profile, id);

                finding.process = copy_unless_empty(review, profile_string(profile, process_started(process)));
                finding.unit = copy_unless_empty(review, profile_string(profile, process->unit));
        }
        finding.function = copy_unless_empty(review, finding.function);
        finding.start_ns = stretch.start_ns;
        finding.end_ns = stretch.end_ns;
        finding.gravity *= review->evidence->is_now && !reaches_end(review, stretch) ? OVER_FACTOR : 1;
        array_push(&review->findings->list, finding);
}

const char *review_name(Review *review, const Profile *profile, ProcessId id) {
        const Process *process = profile_process(profile, id);
        const char *label = profile_string(profile, process_label(process)),
                   *unit = profile_string(profile, process->unit);

        if (process->container_name)
                return review_text(review, "%s (%s)", profile_string(profile, process->container_name), label);
        return text_ends_with(unit, ".service") ? review_text(review, "%s (%s)", unit, label) : label;
}

const char *review_cores(Review *review, double cores) {
        return review_text(review, "%.*f", cores < 0.095 ? 2 : 1, cores);
}

const char *review_used(Review *review, double cores) {
        return cores < NONE_MAX_CORES ? "none" : review_cores(review, cores);
}

const char *review_process(Review *review, const Profile *profile, ProcessId id) {
        const Process *process = profile_process(profile, id);

        return review_text(review, "PID %" PRIu32 " (%s)", process->pid,
                           profile_string(profile, process_title(process)));
}

const char *review_function(Review *review, HotFunction hot) {
        if (!hot.name)
                return hot.module ? review_text(review, ", %.0f%% of it in unnamed code of %s", 100 * hot.share,
                                                hot.module)
                                  : "";
        return review_text(review, ", %.0f%% of it in %s%s", 100 * hot.share, hot.name,
                           hot.caller ? review_text(review, " and %.0f%% under %s", 100 * hot.caller_share, hot.caller)
                                      : "");
}

const char *review_time(Review *review, uint64_t time_ns) {
        char buffer[TIME_TEXT_MAX_BYTES];
        const char *text = time_format(time_ns, buffer);

        return review_text(review, "%s",
                           time_ns + CLOCK_ONLY_MAX_AGE_NS > clock_now_ns(CLOCK_REALTIME) ? strchr(text, ' ') + 1
                                                                                          : text);
}

static uint64_t round_up_to_second(uint64_t time_ns) {
        return (time_ns + NS_PER_SEC - 1) / NS_PER_SEC * NS_PER_SEC;
}

const char *review_when(Review *review, Stretch stretch) {
        if (reaches_start(review, stretch) && reaches_end(review, stretch))
                return "";
        if (review_is_ongoing(review, stretch))
                return review_text(review, " since %s", review_time(review, stretch.start_ns));
        return review_text(review, " from %s to %s", review_time(review, stretch.start_ns),
                           review_time(review, round_up_to_second(stretch.end_ns)));
}

static const char *option(Review *review, const char *name, const char *argument) {
        _cleanup_free_ char *quoted = shell_quote(argument);

        return review_text(review, " %s %s", name, quoted);
}

static const char *select_program(Review *review, const Profile *profile, const Process *process) {
        const char *unit = profile_string(profile, process->unit);
        const Query *query = review->evidence->query;

        if (query->terms[FILTER_PID].n == 1 && query->terms[FILTER_PID].items->number == process->pid)
                return review_text(review, " -p %" PRIu32, process->pid);
        if (text_ends_with(unit, ".service"))
                return option(review, "--unit",
                              review_text(review, "%.*s", (int) (strlen(unit) - strlen(".service")), unit));
        return option(review, "--process", program_selector(profile, process));
}

static const char *select_stretch(Review *review, Stretch stretch) {
        const Query *query = review->evidence->query;
        bool has_range = query->since_ns || query->until_ns || query->last_ns;

        if (!stretch.end_ns || (!has_range && reaches_start(review, stretch) && reaches_end(review, stretch)))
                return "";
        return review_text(
                review, "%s%s", option(review, "--since", review_time(review, stretch.start_ns)),
                review_is_ongoing(review, stretch)
                        ? ""
                        : option(review, "--until", review_time(review, round_up_to_second(stretch.end_ns))));
}

const char *review_command(Review *review, const char *command, const Profile *profile, ProcessId process,
                           Stretch stretch) {
        int n = (int) strcspn(command, " ");

        return review_text(review, "cpuprof %.*s%s%s%s%s", n, command, review->evidence->source_options ?: "",
                           process ? select_program(review, profile, profile_process(profile, process)) : "",
                           command + n, select_stretch(review, stretch));
}

bool review_selection_ran(const Review *review, Stretch stretch) {
        const CpuUsage *usage = &review->selected;

        for (size_t i = 0; i < usage->steps.n; i++)
                if (usage->busy[i] > 0 && usage->steps.items[i].end_ns > stretch.start_ns &&
                    usage->steps.items[i].start_ns < stretch.end_ns)
                        return true;
        return false;
}

static const char *describe_load(Review *review) {
        const CpuUsage *usage = &review->selected;
        Stretch whole = steps_stretch(&usage->steps, 0, usage->steps.n);
        const Program *busiest = cpu_usage_busiest(usage, whole);
        const char *load =
                review_text(review, "%s %s of %g cores",
                            query_narrows(review->evidence->query) || !usage->is_whole_machine ? "The selection used"
                                                                                               : "The machine used",
                            review_cores(review, series_rate(usage->busy, whole)), usage->n_cpus);

        if (!busiest || series_rate(busiest->cpu, whole) < NONE_MAX_CORES)
                return review_text(review, "%s.", load);

        HotFunction hot = hot_own_function(usage, busiest->process, whole);
        return review_text(review, "%s; the busiest was %s, with %s%s%s.", load,
                           review_name(review, usage->profile, busiest->process),
                           review_cores(review, series_rate(busiest->cpu, whole)), hot.name ? ", most of all in " : "",
                           hot.name ?: "");
}

static int compare_findings(const void *left, const void *right) {
        const Finding *a = left, *b = right;

        return COMPARE(b->gravity, a->gravity) ?: strcmp(a->summary, b->summary);
}

Findings findings_collect(const Evidence *evidence) {
        _cleanup_(profile_freep) Profile *blank = profile_new(0);
        Findings findings = {};
        Review review = { evidence, .findings = &findings };

        cpu_usage_init(&review.selected, evidence->selected);
        cpu_usage_init(&review.machine, evidence->machine ?: blank);
        cpu_usage_init(&review.past, evidence->past ?: blank);
        for (size_t i = 0; i < ELEMENTSOF(checks); i++) {
                const char *reason = checks[i].run(&review);

                if (reason)
                        array_push(&findings.unseen, review_text(&review, "%s (%s)", checks[i].subject, reason));
                else
                        array_push(&findings.checked, checks[i].subject);
        }
        if (profile_totals(evidence->machine ?: evidence->selected, 0).hidden > 0)
                array_push(&findings.unseen, "other users' work (it is hidden from you)");
        if (findings.list.n == 0 && !findings.context && review.selected.event)
                findings.context = describe_load(&review);
        array_sort(&findings.list, compare_findings);

        cpu_usage_deinit(&review.selected);
        cpu_usage_deinit(&review.machine);
        cpu_usage_deinit(&review.past);
        return findings;
}

#define ADD_NEW_TEXTS(to, from)                                 \
        ARRAY_FOREACH(text, from) {                             \
                bool is_known = false;                          \
                ARRAY_FOREACH(known, to)                        \
                        is_known |= strcmp(*known, *text) == 0; \
                if (!is_known)                                  \
                        array_push(to, *text);                  \
        }

void findings_add_host(Findings *all, Findings *findings, const char *host) {
        Review review = { .findings = all };

        ARRAY_FOREACH(finding, &findings->list) {
                finding->host = review_text(&review, "%s", host);
                finding->summary = review_text(&review, "%s: %s", host, finding->summary);
                array_push(&all->list, *finding);
        }
        array_sort(&all->list, compare_findings);
        ADD_NEW_TEXTS(&all->checked, &findings->checked);
        ADD_NEW_TEXTS(&all->unseen, &findings->unseen);
        array_append(&all->texts, findings->texts.items, findings->texts.n);
        findings->texts.n = 0;
}

void findings_deinit(Findings *findings) {
        ARRAY_FOREACH(text, &findings->texts)
                free(*text);
        array_deinit(&findings->texts);
        array_deinit(&findings->list);
        array_deinit(&findings->checked);
        array_deinit(&findings->unseen);
}
