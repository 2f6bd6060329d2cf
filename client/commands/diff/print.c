#include "client/commands/diff/print.h"

#include <math.h>

#include "client/base/output.h"
#include "client/formats/html.h"
#include "client/formats/json-parts.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"

#define SIGNIFICANT_ROWS 40
#define NOISE_ROWS 10
#define REGRESSIONS_NAMED_MAX 10
#define GROWTH_TEXT_MAX_BYTES 16
#define AS_BYTES (-1) /* in the place of a number of decimals */

typedef struct Row {
        const DiffFunction *function;
        const Change *change;
} Row;

typedef ARRAY(Row) Rows;

static const char *const side_names[SIDES] = { "Before", "After" };

static char *describe_side(const DiffReport *report, Side side) {
        const Operand *operand = &report->operands[side];
        _cleanup_free_ char *about =
                source_describe(&operand->source, operand->profile, report->diff->sides[side].event);

        return string_format("%s: %s", side_names[side], about);
}

static const char *growth_format(const Change *change, char buffer[static GROWTH_TEXT_MAX_BYTES]) {
        if (change->before <= 0)
                return change->after > 0 ? "new" : "";
        if (change->after <= 0)
                return "gone";

        double percent = 100 * change_delta(change) / change->before;
        snprintf(buffer, GROWTH_TEXT_MAX_BYTES, "%+.*f%%", percent < 1000, percent);
        return buffer;
}

/* Inclusive costs tie all along a chain of callers; the Diff's order then puts the one that does the work first. */
static int compare_rows(const void *left, const void *right) {
        const Row *a = left, *b = right;

        return COMPARE(fabs(change_delta(b->change)), fabs(change_delta(a->change)))
                       ?: COMPARE(a->function, b->function);
}

static bool is_in_bytes(const Diff *diff) {
        return strcmp(diff->unit, "bytes") == 0;
}

static const char *bytes_format(double bytes, char buffer[static AMOUNT_TEXT_MAX_BYTES]) {
        return amount_format((uint64_t) fabs(bytes), "bytes", buffer);
}

static void print_change(const Change *change, int decimals, FILE *file) {
        char growth[GROWTH_TEXT_MAX_BYTES], texts[3][AMOUNT_TEXT_MAX_BYTES];
        double delta = change_delta(change);

        if (decimals == AS_BYTES) {
                _cleanup_free_ char *text = string_format("%c%s", delta < 0 ? '-' : '+', bytes_format(delta, texts[2]));

                fprintf(file, "%10s %10s %10s", bytes_format(change->before, texts[0]),
                        bytes_format(change->after, texts[1]), text);
        } else
                fprintf(file, "%10.*f %10.*f %+10.*f", decimals, change->before, decimals, change->after, decimals,
                        delta);
        fprintf(file, " %8s  ", growth_format(change, growth));
}

static void print_rows(const char *title, Rows *rows, size_t limit, int decimals, FILE *file) {
        if (rows->n == 0)
                return;

        array_sort(rows, compare_rows);
        fprintf(file, "\n# %s\n", title);
        for (const Row *row = rows->items; row < rows->items + MIN(rows->n, limit); row++) {
                print_change(row->change, decimals, file);
                print_line(file, *row->function->module ? "%s  (%s)" : "%s", row->function->name,
                           row->function->module);
        }
        if (rows->n > limit)
                fprintf(file, "# and %zu more\n", rows->n - limit);
}

static void print_heading(const DiffReport *report, FILE *file) {
        const char *unit = report->diff->unit;

        for (Side side = 0; side < SIDES; side++) {
                _cleanup_free_ char *about = describe_side(report, side);

                print_line(file, "# %s", about);
        }
        if (strcmp(unit, "share") == 0)
                unit = "share: percent of each side's busy samples";
        print_line(file, "# In %s", strcmp(unit, "seconds") == 0 ? "CPU seconds" : unit);
}

static char *describe_change(const DiffReport *report, const char *name, const Change *change) {
        char growth[GROWTH_TEXT_MAX_BYTES], texts[2][AMOUNT_TEXT_MAX_BYTES];

        if (is_in_bytes(report->diff))
                return string_format("%s, from %s to %s (%s)", name, bytes_format(change->before, texts[0]),
                                     bytes_format(change->after, texts[1]), growth_format(change, growth));
        return string_format("%s, from %.4g to %.4g %s (%s)", name, change->before, change->after, report->diff->unit,
                             growth_format(change, growth));
}

static void print_culprit(const DiffReport *report, FILE *file) {
        const DiffFunction *function = report->culprit->function;

        if (!function)
                return;

        _cleanup_free_ char *change = describe_change(report, function->name, &function->inclusive),
                            *path = culprit_format_path(report->culprit);
        fputc('\n', file);
        print_line(file, "%s: %s", change_delta(&function->inclusive) > 0 ? "Dearer" : "Cheaper", change);
        print_line(file, "    %s", path);
}

void diff_print_text(const DiffReport *report, FILE *file) {
        _cleanup_(array_cleanup) Rows self = {}, inclusive = {}, noise = {};
        const Diff *diff = report->shown;
        double largest = MAX(diff->total.before, diff->total.after);
        int decimals = is_in_bytes(diff) ? AS_BYTES
                       : largest > 0     ? (int) CLAMP(3 - floor(log10(largest)), 0.0, 6.0)
                                         : 3;

        ARRAY_FOREACH(function, &diff->functions) {
                if (function->self.significant)
                        array_push(&self, (Row){ function, &function->self });
                else if (function->inclusive.significant)
                        array_push(&inclusive, (Row){ function, &function->inclusive });
                else if (function->self.before + function->self.after > 0)
                        array_push(&noise, (Row){ function, &function->self });
        }

        print_heading(report, file);
        print_culprit(report, file);
        fprintf(file, "\n%10s %10s %10s %8s  %s\n", "Before", "After", "Change", "Growth", "Function");
        print_change(&diff->total, decimals, file);
        fprintf(file, "total%s\n", diff->total.significant ? "" : ", within noise");
        if (self.n + inclusive.n == 0)
                fputs("\nNo function has changed by more than noise.\n", file);
        print_rows("Changed: self cost", &self, report->limit ?: SIGNIFICANT_ROWS, decimals, file);
        print_rows("Changed only through what they call: inclusive cost", &inclusive, report->limit ?: NOISE_ROWS,
                   decimals, file);
        print_rows("Within noise: self cost", &noise, report->limit ?: NOISE_ROWS, decimals, file);
}

static bool is_regression(const DiffReport *report, const Change *change) {
        return report->fail_above >= 0 && change_exceeds(change, report->fail_above);
}

static Rows find_regressions(const DiffReport *report, const Diff *diff) {
        static const DiffFunction total = { .name = "the total" };
        Rows rows = {};

        ARRAY_FOREACH(function, &diff->functions)
                if (is_regression(report, &function->inclusive))
                        array_push(&rows, (Row){ function, &function->inclusive });
        if (is_regression(report, &report->diff->total))
                array_push(&rows, (Row){ &total, &report->diff->total });
        return rows;
}

static void log_regression(const DiffReport *report, const char *name, const Change *change, const char *path) {
        _cleanup_free_ char *text = describe_change(report, name, change);

        log_error("regression above %g%%: %s%s%s", 100 * report->fail_above, text, path ? ", in " : "", path ?: "");
}

/* The culprit comes first. Its callers have grown with it, which goes without saying. */
bool diff_report_regressions(const DiffReport *report) {
        _cleanup_(array_cleanup) Rows whole = find_regressions(report, report->diff),
                                      shown = find_regressions(report, report->shown);
        const Culprit *culprit = report->culprit;
        Rows *rows = shown.n > 0 ? &shown : &whole;
        size_t n = 0;

        if (whole.n == 0)
                return false;
        if (culprit->function && is_regression(report, &culprit->function->inclusive)) {
                _cleanup_free_ char *path = culprit_format_path(culprit);

                log_regression(report, culprit->function->name, &culprit->function->inclusive, path);
                n++;
        }
        for (size_t i = 0, n_path = n > 0 ? culprit->path.n : 0; i < rows->n; i++) {
                bool is_on_path = false;

                for (size_t j = 0; j < n_path; j++)
                        is_on_path |= culprit->path.items[j] == rows->items[i].function;
                if (!is_on_path && n++ < REGRESSIONS_NAMED_MAX)
                        log_regression(report, rows->items[i].function->name, rows->items[i].change, NULL);
        }
        if (n > REGRESSIONS_NAMED_MAX)
                log_error("and %zu more", n - REGRESSIONS_NAMED_MAX);
        return true;
}

static void write_change_members(JsonWriter *json, const Change *change) {
        json_double(json_key(json, "before"), change->before);
        json_double(json_key(json, "after"), change->after);
        json_double(json_key(json, "delta"), change_delta(change));
        json_boolean(json_key(json, "significant"), change->significant);
}

static void write_change(JsonWriter *json, const Change *change) {
        JSON_OBJECT(json)
                write_change_members(json, change);
}

static void write_side(JsonWriter *json, const DiffReport *report, Side side) {
        JSON_OBJECT(json) {
                json_string(json_key(json, "source"), report->operands[side].text);
                json_profile_header(json, report->operands[side].profile);
                json_uint(json_key(json, "samples"), report->diff->sides[side].samples);
                warnings_write_json(&report->operands[side].warnings, json_key(json, "warnings"));
        }
}

static void write_culprit(JsonWriter *json, const Culprit *culprit) {
        JSON_OBJECT(json) {
                json_string(json_key(json, "symbol"), culprit->function->bare_name);
                json_string(json_key(json, "qualified"), culprit->function->name);
                json_string(json_key(json, "module"), culprit->function->module);
                write_change_members(json, &culprit->function->inclusive);
                JSON_ARRAY(json_key(json, "path"))
                        ARRAY_FOREACH(function, &culprit->path)
                                json_string(json, (*function)->name);
        }
}

void diff_print_json(const DiffReport *report, FILE *file) {
        _cleanup_(array_cleanup) Rows regressions = find_regressions(report, report->diff);
        JsonWriter *json = &(JsonWriter){ file };
        const Diff *diff = report->diff;

        JSON_OBJECT(json) {
                json_uint(json_key(json, "version"), JSON_VERSION);
                json_string(json_key(json, "unit"), diff->unit);
                write_side(json_key(json, "before"), report, BEFORE);
                write_side(json_key(json, "after"), report, AFTER);
                write_change(json_key(json, "total"), &diff->total);
                if (report->fail_above >= 0)
                        json_boolean(json_key(json, "regression"), regressions.n > 0);
                if (report->culprit->function)
                        write_culprit(json_key(json, "culprit"), report->culprit);

                JSON_ARRAY(json_key(json, "symbols"))
                        for (size_t i = 0; i < diff->functions.n && i < (report->limit ?: SIZE_MAX); i++) {
                                const DiffFunction *function = &diff->functions.items[i];

                                JSON_OBJECT(json) {
                                        json_string(json_key(json, "symbol"), function->bare_name);
                                        json_string(json_key(json, "qualified"), function->name);
                                        json_string(json_key(json, "module"), function->module);
                                        json_boolean(json_key(json, "in_kernel"), function->kind == MODULE_KERNEL);
                                        write_change_members(json, &function->self);
                                        write_change(json_key(json, "inclusive"), &function->inclusive);
                                }
                        }
        }
}

void diff_print_html(const DiffReport *report, FILE *file) {
        const Operand *operands = report->operands;
        Dump sides[SIDES];

        for (Side side = 0; side < SIDES; side++)
                sides[side] = (Dump){ operands[side].profile, report->diff->sides[side].event, &operands[side].source,
                                      &operands[side].warnings, .unfold = report->unfold };
        html_write(sides, (const char *[]){ operands[BEFORE].text, operands[AFTER].text }, report->diff, file);
}
