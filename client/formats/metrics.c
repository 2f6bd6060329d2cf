/* `dump --metrics`, in Prometheus's text format. All are gauges over the selected range, so nothing has to be
 * remembered from one file to the next, and a unit may move into "[other]" and out of it. */
#include "client/analysis/cost.h"
#include "client/analysis/memory-use.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

#define UNITS_MAX 50
#define LABEL_MAX_BYTES 200

typedef struct Series {
        const char *labels; /* as they are printed */
        double value;
} Series;

typedef struct Metric {
        const char *name, *help;
        const char *rest; /* the labels of the series that stands for all beyond `max_series` */
        size_t max_series;
        bool takes_highest; /* and not the sum */
        bool is_ratio;      /* then the rest is the highest of its series, as they do not add up */

        Pool labels;
        ARRAY(Series) series;
} Metric;

/* A long value is cut, at a whole character. */
static void append_label(Bytes *labels, const char *key, const char *value) {
        char printable[LABEL_MAX_BYTES + 1];

        if (labels->n > 0)
                array_push(labels, ',');
        array_append(labels, key, strlen(key));
        array_append(labels, "=\"", 2);
        for (const char *c = text_printable(*value ? value : "[none]", printable, sizeof(printable)); *c; c++) {
                if (*c == '"' || *c == '\\')
                        array_push(labels, '\\');
                array_push(labels, *c);
        }
        array_push(labels, '"');
}

static void series_add(const Metric *metric, Series *series, double value) {
        series->value = metric->takes_highest ? MAX(series->value, value) : series->value + value;
}

/* `pairs` are keys and values in turn, up to NULL. */
static void metric_add(Metric *metric, const char *const *pairs, double value) {
        _cleanup_(array_cleanup) Bytes labels = {};

        for (; *pairs; pairs += 2)
                append_label(&labels, pairs[0], pairs[1]);

        uint32_t id = pool_add(&metric->labels, labels.items, labels.n);
        if (id > metric->series.n)
                array_push(&metric->series, (Series){ pool_get(&metric->labels, id) });
        series_add(metric, &metric->series.items[id - 1], value);
}

static void metric_add_unit(Metric *metric, const Profile *profile, ProcessId process, double value) {
        metric_add(metric,
                   (const char *[]){ "unit", profile_string(profile, profile_process(profile, process)->unit), NULL },
                   value);
}

static int compare_series(const void *left, const void *right) {
        const Series *a = left, *b = right;

        return COMPARE(b->value, a->value) ?: strcmp(a->labels, b->labels);
}

static void print_heading(const char *name, const char *help, FILE *file) {
        fprintf(file, "# HELP cpuprof_%s %s\n# TYPE cpuprof_%s gauge\n", name, help, name);
}

static void print_gauge(const char *name, const char *help, double value, FILE *file) {
        print_heading(name, help, file);
        fprintf(file, "cpuprof_%s %.15g\n", name, value);
}

/* Prints it, the highest series first, and frees it. */
static void metric_finish(Metric *metric, FILE *file) {
        size_t n = MIN(metric->series.n, metric->max_series);
        Series rest = { metric->rest };

        array_sort(&metric->series, compare_series);
        metric->takes_highest |= metric->is_ratio;
        for (size_t i = n; i < metric->series.n; i++)
                series_add(metric, &rest, metric->series.items[i].value);
        if (EXCHANGE(metric->series.n, n) > n && rest.labels)
                array_push(&metric->series, rest);

        print_heading(metric->name, metric->help, file);
        ARRAY_FOREACH(series, &metric->series)
                fprintf(file, "cpuprof_%s{%s} %.15g\n", metric->name, series->labels, series->value);
        pool_deinit(&metric->labels);
        array_deinit(&metric->series);
}

static Metric metric_by_unit(const char *name, const char *help) {
        return (Metric){ name, help, "unit=\"[other]\"", UNITS_MAX };
}

static void print_cpu(const Dump *dump, const Scale *scale, FILE *file) {
        Metric all = metric_by_unit("cpu_cores", "Mean CPU use in the range; 1 is a whole core.");
        Metric kernel = metric_by_unit("kernel_cpu_cores", "The part of that which was in the kernel.");
        const Profile *profile = dump->profile;

        ARRAY_FOREACH(sample, &profile->samples) {
                ProcessId process = profile_thread(profile, sample->thread)->process;
                double cores = scale_cores(scale, (Cost){ sample->count, sample->value });

                if (sample->event == dump->event)
                        metric_add_unit(&all, profile, process, cores);
                if (sample->event == dump->event && sample->kernel_stack)
                        metric_add_unit(&kernel, profile, process, cores);
        }
        metric_finish(&all, file);
        metric_finish(&kernel, file);
}

static void print_throttling(const Profile *profile, const Scale *scale, FILE *file) {
        Metric throttled = { "throttled_ratio",
                             "The share of the range in which the cgroup's CPU limit held the unit back.",
                             "cgroup=\"[other]\",unit=\"[other]\"", UNITS_MAX, .is_ratio = true };

        ARRAY_FOREACH(total, &profile->process_totals) {
                const char *labels[] = { "cgroup", profile_string(profile, total->cgroup), "unit",
                                         profile_string(profile, profile_process(profile, total->process)->unit),
                                         NULL };

                if (total->throttled_ns && scale->covered_ns)
                        metric_add(&throttled, labels, (double) total->throttled_ns / (double) scale->covered_ns);
        }
        metric_finish(&throttled, file);
}

static void print_kills(const Dump *dump, FILE *file) {
        Metric kills = metric_by_unit("oom_kills", "Processes that were killed for lack of memory in the range.");
        Metric latest = metric_by_unit("last_oom_kill_timestamp_seconds",
                                       "When the latest such kill was, in the range or not.");
        _cleanup_(array_cleanup) Victims victims = memory_victims(dump->kills);

        latest.takes_highest = true;
        ARRAY_FOREACH(victim, &victims) {
                uint64_t time_ns = victim->kill->time_ns;

                metric_add_unit(&kills, dump->kills, victim->process,
                                time_ns >= dump->profile->start_ns && time_ns < dump->profile->end_ns);
                metric_add_unit(&latest, dump->kills, victim->process, ns_to_seconds(time_ns));
        }
        if (victims.n == 0)
                metric_add_unit(&kills, dump->kills, 0, 0);
        metric_finish(&kills, file);
        metric_finish(&latest, file);
}

static void print_functions(const Dump *dump, const Scale *scale, FILE *file) {
        Metric functions = { "function_cpu_cores", "Mean CPU use in the function itself.",
                             "function=\"[other]\",module=\"[other]\"", dump->n_functions };
        _cleanup_(array_cleanup) SymbolCosts costs = symbol_costs(dump->profile, dump->event);
        const Profile *profile = dump->profile;

        ARRAY_FOREACH(cost, &costs) {
                const Symbol *symbol = profile_symbol(profile, cost->symbol);
                const char *labels[] = { "function", profile_string(profile, symbol_qualified(symbol)), "module",
                                         profile_string(profile, profile_module(profile, symbol->module)->name), NULL };

                if (cost->self.samples > 0)
                        metric_add(&functions, labels, scale_cores(scale, cost->self));
        }
        metric_finish(&functions, file);
}

static void print_health(const Dump *dump, FILE *file) {
        Metric lost = { "lost_samples", "Samples that the daemon lost in the range.", .max_series = LOSS_MAX };
        Metric missing = { "warning", "Samples are missing, for the reason that the code gives.", .max_series = 10,
                           .takes_highest = true };
        ProfileTotals totals = profile_totals(dump->profile, dump->event);

        print_gauge("range_end_timestamp_seconds", "The end of the range.", ns_to_seconds(dump->profile->end_ns), file);
        print_gauge("range_covered_seconds", "The time that was sampled.", ns_to_seconds(totals.span.covered_ns), file);
        print_gauge("throttled_seconds", "The time in which CPU limits held cgroups back, summed over them.",
                    ns_to_seconds(totals.span.throttled_ns), file);
        print_gauge("samples", "Busy samples in the range.", (double) (totals.user + totals.kernel), file);
        print_gauge("hidden_samples", "Samples of other users' work, which is in no other metric.",
                    (double) totals.hidden, file);
        print_gauge("incomplete_samples", "Samples whose stack stops short.", (double) totals.incomplete, file);
        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                metric_add(&lost, (const char *[]){ "cause", loss_name(loss), NULL }, (double) totals.span.lost[loss]);
        ARRAY_FOREACH(notice, dump->warnings)
                if (notice->severity == SEVERITY_MISSING)
                        metric_add(&missing, (const char *[]){ "code", notice->code, NULL }, 1);
        metric_finish(&lost, file);
        metric_finish(&missing, file);
}

void metrics_print_up(bool is_up, FILE *file) {
        print_gauge("up", "Whether the daemon answered.", is_up, file);
}

int format_write_metrics(const Dump *dump, FILE *file, Error *error) {
        Scale scale = scale_of(dump->profile, dump->event);

        if (!scale.is_time || profile_end(dump->profile, ROW_WAIT) > 1)
                return error_set(error, EINVAL, "unsupported", "--metrics is for CPU time, and these samples are of %s",
                                 scale.event);
        metrics_print_up(true, file);
        print_cpu(dump, &scale, file);
        print_throttling(dump->profile, &scale, file);
        if (dump->kills)
                print_kills(dump, file);
        if (dump->n_functions)
                print_functions(dump, &scale, file);
        print_health(dump, file);
        return 0;
}
