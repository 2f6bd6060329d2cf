#include "client/commands/stat/print.h"

#include <inttypes.h>
#include <math.h>

#include "client/base/json-writer.h"
#include "client/commands/stat/metrics.h"
#include "proto/base/macro.h"
#include "proto/base/text.h"

#define EVENT_WIDTH 26
#define METRIC_WIDTH 34
#define NO_TIME (-1.0)

typedef struct Figure {
        char text[64];
} Figure;

static Figure figure_of(const Count *count, bool grouped) {
        Figure plain, figure = {};
        size_t n = 0;

        if (!count_is_known(count))
                return count->supported ? (Figure){ "<not counted>" } : (Figure){ "<not supported>" };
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
static double mean_error(const Spread *spread) {
        return spread_deviation(spread) / sqrt((double) spread->n);
}

static double mean_error_percent(const Spread *spread) {
        return spread->mean > 0 ? 100 * mean_error(spread) / spread->mean : 0;
}

static void print_row(const Tally *tally, const Count *count, double time, FILE *file) {
        bool has_spread = count->value.n > 1 && count_is_known(count);
        bool is_scaled = count_is_known(count) && count->running_ns < count->enabled_ns;
        Metric metric = metric_of(tally, count);

        if (time >= 0)
                fprintf(file, "%14.6f ", time);
        if (count->cpu != TALLY_ALL_CPUS)
                fprintf(file, "CPU%-4u", count->cpu);
        fprintf(file, "%18s ", figure_of(count, true).text);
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

static void print_separated(const Tally *tally, const Count *count, double time, const char *separator, FILE *file) {
        Metric metric = metric_of(tally, count);

        if (time >= 0)
                fprintf(file, "%.9f%s", time, separator);
        if (count->cpu != TALLY_ALL_CPUS)
                fprintf(file, "CPU%u%s", count->cpu, separator);
        fprintf(file, "%s%s", figure_of(count, false).text, separator);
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

static void print_rows(const StatStyle *style, const Tally *tally, double time, FILE *file) {
        ARRAY_FOREACH(count, &tally->counts)
                if (style->separator)
                        print_separated(tally, count, time, style->separator, file);
                else
                        print_row(tally, count, time, file);
}

static void write_count(const Tally *tally, const Count *count, JsonWriter *json) {
        Metric metric = metric_of(tally, count);
        double value = count_is_known(count) ? count->value.mean : NAN;

        json_begin_object(json);
        json_string(json_key(json, "event"), count->event);
        if (count->cpu != TALLY_ALL_CPUS)
                json_uint(json_key(json, "cpu"), count->cpu);
        if (value < 0x1p63 && value >= 0 && value == floor(value))
                json_uint(json_key(json, "value"), (uint64_t) value);
        else
                json_double(json_key(json, "value"), value);
        json_string(json_key(json, "unit"), count->unit);
        json_double(json_key(json, "stddev"), count_is_known(count) ? spread_deviation(&count->value) : NAN);
        json_boolean(json_key(json, "supported"), count->supported);
        json_boolean(json_key(json, "scaled"), count_is_known(count) && count->running_ns < count->enabled_ns);
        json_double(json_key(json, "running_percent"), count->supported ? count_running_percent(count) : NAN);
        if (metric.unit) {
                json_double(json_key(json, "metric"), metric.value);
                json_string(json_key(json, "metric_unit"), metric.unit);
        }
        json_end_object(json);
}

static void write_json(const StatStyle *style, const Tally *tally, double time, FILE *file) {
        JsonWriter json = { file, .inline_depth = time >= 0 };

        json_begin_object(&json);
        json_string(json_key(&json, "workload"), style->subject);
        if (time >= 0)
                json_double(json_key(&json, "time"), time);
        json_uint(json_key(&json, "runs"), tally->seconds.n);
        json_boolean(json_key(&json, "own_only"), tally->own_only);
        json_begin_array(json_key(&json, "counters"));
        ARRAY_FOREACH(count, &tally->counts)
                write_count(tally, count, &json);
        json_end_array(&json);
        json_double(json_key(&json, "seconds"), tally->seconds.mean);
        json_double(json_key(&json, "seconds_stddev"), spread_deviation(&tally->seconds));
        if (tally->user_seconds.n > 0) {
                json_double(json_key(&json, "user_seconds"), tally->user_seconds.mean);
                json_double(json_key(&json, "system_seconds"), tally->system_seconds.mean);
        }
        json_end_object(&json);
}

static void print_title(const StatStyle *style, const Tally *tally, FILE *file) {
        fputs("Counts for ", file);
        text_print(tally->own_only ? "your own processes" : style->subject, file);
        if (tally->seconds.n > 1)
                fprintf(file, " (the mean of %" PRIu64 " runs)", tally->seconds.n);
        fputs(":\n\n", file);
}

static void print_seconds(const Spread *seconds, const char *label, FILE *file) {
        if (seconds->n == 1)
                fprintf(file, "%18.6f seconds %s\n", seconds->mean, label);
        else if (seconds->n > 1)
                fprintf(file, "%18.6f +- %.6f seconds %s  ( +- %5.2f%% )\n", seconds->mean, mean_error(seconds), label,
                        mean_error_percent(seconds));
}

void stat_print(const StatStyle *style, const Tally *tally, FILE *file) {
        if (style->as_json)
                write_json(style, tally, NO_TIME, file);
        else if (style->separator)
                print_rows(style, tally, NO_TIME, file);
        else {
                print_title(style, tally, file);
                print_rows(style, tally, NO_TIME, file);
                fputc('\n', file);
                print_seconds(&tally->seconds, "time elapsed", file);
                print_seconds(&tally->user_seconds, "user", file);
                print_seconds(&tally->system_seconds, "sys", file);
        }
}

void stat_print_interval(const StatStyle *style, const Tally *tally, double time, bool is_first, FILE *file) {
        if (style->as_json) {
                write_json(style, tally, time, file);
                return;
        }
        if (is_first && !style->separator) {
                print_title(style, tally, file);
                fprintf(file, "%14s %18s unit event\n", "time", "count");
        }
        print_rows(style, tally, time, file);
}
