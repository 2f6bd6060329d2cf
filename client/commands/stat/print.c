#include "client/commands/stat/print.h"

#include <inttypes.h>
#include <math.h>

#include "client/base/json-writer.h"
#include "client/commands/stat/metrics.h"
#include "proto/base/macro.h"
#include "proto/base/text.h"

#define EVENT_WIDTH 26
#define METRIC_WIDTH 34

typedef struct CountText {
        char text[64];
} CountText;

static CountText count_text(const Count *count, bool grouped) {
        CountText plain, figure = {};
        size_t n = 0;

        if (!count_is_known(count))
                return count->supported ? (CountText){ "<not counted>" } : (CountText){ "<not supported>" };
        snprintf(plain.text, sizeof(plain.text) / 2, "%.*f", *count->unit ? 2 : 0, count->value.mean);

        size_t n_digits = strspn(plain.text, "0123456789");
        for (size_t i = 0; plain.text[i]; i++) {
                if (grouped && i > 0 && i < n_digits && (n_digits - i) % 3 == 0)
                        figure.text[n++] = ',';
                figure.text[n++] = plain.text[i];
        }
        return figure;
}

/* As in perf, how far the mean is likely to be off. */
static double mean_error(const RunningStats *stats) {
        return running_stats_deviation(stats) / sqrt((double) stats->n);
}

static double mean_error_percent(const RunningStats *stats) {
        return stats->mean > 0 ? 100 * mean_error(stats) / stats->mean : 0;
}

static void print_row(const Counts *counts, const Count *count, double time, FILE *file) {
        bool has_spread = count->value.n > 1 && count_is_known(count);
        bool is_scaled = count_is_known(count) && count->running_ns < count->enabled_ns;
        Metric metric = metric_of(counts, count);

        if (time >= 0)
                fprintf(file, "%14.6f ", time);
        if (count->cpu != COUNT_ALL_CPUS)
                fprintf(file, "CPU%-4u", count->cpu);
        fprintf(file, "%18s ", count_text(count, true).text);
        fprintf(file, "%*s ", MAX(4 - (int) text_print(count->unit, file), 0), "");

        int gap = MAX(EVENT_WIDTH - (int) text_print(count->event, file), 1), width = 0;
        if (metric.unit)
                width = fprintf(file, "%*s# %8.3f %s", gap, "", metric.value, metric.unit);
        if (has_spread || is_scaled)
                fprintf(file, "%*s", MAX(gap + METRIC_WIDTH - width, 0), "");
        if (has_spread)
                fprintf(file, " ( +- %5.2f%% )", mean_error_percent(&count->value));
        if (is_scaled)
                fprintf(file, " (scaled from %.2f%%)", count_running_percent(count));
        fputc('\n', file);
}

static void print_separated(const Counts *counts, const Count *count, double time, const char *separator, FILE *file) {
        Metric metric = metric_of(counts, count);

        if (time >= 0)
                fprintf(file, "%.9f%s", time, separator);
        if (count->cpu != COUNT_ALL_CPUS)
                fprintf(file, "CPU%u%s", count->cpu, separator);
        fprintf(file, "%s%s", count_text(count, false).text, separator);
        text_print(count->unit, file);
        fputs(separator, file);
        text_print(count->event, file);
        if (count->value.n > 1)
                fprintf(file, "%s%.2f%%", separator, mean_error_percent(&count->value));
        fprintf(file, "%s%" PRIu64 "%s%.2f%s", separator, count->running_ns / count->value.n, separator,
                count_running_percent(count), separator);
        if (metric.unit)
                fprintf(file, "%.3f", metric.value);
        fprintf(file, "%s%s\n", separator, metric.unit ?: "");
}

static void write_count(const Counts *counts, const Count *count, JsonWriter *json) {
        Metric metric = metric_of(counts, count);
        double value = count_is_known(count) ? count->value.mean : NAN;

        JSON_OBJECT(json) {
                json_string(json_key(json, "event"), count->event);
                if (count->cpu != COUNT_ALL_CPUS)
                        json_uint(json_key(json, "cpu"), count->cpu);
                if (value < 0x1p63 && value >= 0 && value == floor(value))
                        json_uint(json_key(json, "value"), (uint64_t) value);
                else
                        json_double(json_key(json, "value"), value);
                json_string(json_key(json, "unit"), count->unit);
                json_double(json_key(json, "stddev"),
                            count_is_known(count) ? running_stats_deviation(&count->value) : NAN);
                json_boolean(json_key(json, "supported"), count->supported);
                json_boolean(json_key(json, "scaled"), count_is_known(count) && count->running_ns < count->enabled_ns);
                json_double(json_key(json, "running_percent"), count->supported ? count_running_percent(count) : NAN);
                if (metric.unit) {
                        json_double(json_key(json, "metric"), metric.value);
                        json_string(json_key(json, "metric_unit"), metric.unit);
                }
        }
}

static void write_json(const StatStyle *style, const Counts *counts, double time, FILE *file) {
        JsonWriter json = { file, .inline_depth = time >= 0 };

        JSON_OBJECT(&json) {
                json_string(json_key(&json, "workload"), style->subject);
                if (time >= 0)
                        json_double(json_key(&json, "time"), time);
                json_uint(json_key(&json, "runs"), counts->seconds.n);
                json_boolean(json_key(&json, "own_only"), counts->own_only);
                JSON_ARRAY(json_key(&json, "counters"))
                        ARRAY_FOREACH(count, &counts->list)
                                write_count(counts, count, &json);
                json_double(json_key(&json, "seconds"), counts->seconds.mean);
                json_double(json_key(&json, "seconds_stddev"), running_stats_deviation(&counts->seconds));
                if (counts->user_seconds.n > 0) {
                        json_double(json_key(&json, "user_seconds"), counts->user_seconds.mean);
                        json_double(json_key(&json, "system_seconds"), counts->system_seconds.mean);
                }
        }
}

static void print_title(const StatStyle *style, const Counts *counts, FILE *file) {
        fputs("Counts for ", file);
        text_print(counts->own_only ? "your own processes" : style->subject, file);
        if (counts->seconds.n > 1)
                fprintf(file, " (the mean of %" PRIu64 " runs)", counts->seconds.n);
        fputs(":\n\n", file);
}

static void print_seconds(const RunningStats *seconds, const char *label, FILE *file) {
        if (seconds->n == 1)
                fprintf(file, "%18.6f seconds %s\n", seconds->mean, label);
        else if (seconds->n > 1)
                fprintf(file, "%18.6f +- %.6f seconds %s  ( +- %5.2f%% )\n", seconds->mean, mean_error(seconds), label,
                        mean_error_percent(seconds));
}

void stat_print(const StatStyle *style, const Counts *counts, double time, bool is_first, FILE *file) {
        if (style->as_json)
                return write_json(style, counts, time, file);

        if (is_first && !style->separator) {
                print_title(style, counts, file);
                if (time >= 0)
                        fprintf(file, "%14s %18s unit event\n", "time", "count");
        }
        ARRAY_FOREACH(count, &counts->list)
                if (style->separator)
                        print_separated(counts, count, time, style->separator, file);
                else
                        print_row(counts, count, time, file);
        if (time < 0 && !style->separator) {
                fputc('\n', file);
                print_seconds(&counts->seconds, "time elapsed", file);
                print_seconds(&counts->user_seconds, "user", file);
                print_seconds(&counts->system_seconds, "sys", file);
        }
}
