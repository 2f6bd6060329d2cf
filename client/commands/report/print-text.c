#include <inttypes.h>

#include "client/base/output.h"
#include "client/base/times.h"
#include "client/commands/report/print.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define KEY_WIDTH_MAX 40 /* a longer value pushes the rest of its line along */
#define BAR_WIDTH 20
#define FIGURES_MAX_BYTES 128

typedef struct Printer {
        Report *report;
        const Layout *layout;
        const Profile *profile;
        FILE *file;
        int widths[SORT_KEYS_MAX];
        bool has_children;
        double peak_rate; /* of a series */
} Printer;

static void print_event(const Printer *printer, const Section *section) {
        const Scale *scale = &section->scale;
        char amount[AMOUNT_TEXT_MAX_BYTES];

        fputs("#\n# Event:  ", printer->file);
        text_print(scale->event, printer->file);
        if (!printer->layout->every_ns) {
                fprintf(printer->file, ", %" PRIu64 " samples, %s", scale->busy.samples,
                        amount_format(scale->busy.value, scale->unit, amount));
                if (scale->is_time)
                        fprintf(printer->file, " of CPU time, %.2f cores", scale_cores(scale, scale->busy));
                if (scale->is_time && printer->layout->lifetime_ns)
                        fprintf(printer->file, "; it lived for %.2f s", ns_to_seconds(printer->layout->lifetime_ns));
                if (scale->is_time && printer->layout->lifetime_ns && printer->layout->lifetime_ns < scale->covered_ns)
                        fprintf(printer->file, " of the range, at %.2f cores",
                                (double) scale->busy.value / (double) printer->layout->lifetime_ns);
        }
        fputs("\n\n", printer->file);
}

static const char *amount_heading(const Scale *scale) {
        return scale->is_time ? "CPU%" : strcmp(scale->unit, "bytes") == 0 ? "Bytes" : "Events";
}

static const char *format_amount(const Scale *scale, Cost cost, char buffer[static AMOUNT_TEXT_MAX_BYTES]) {
        if (!scale->is_time)
                return amount_format(cost.value, scale->unit, buffer);
        snprintf(buffer, AMOUNT_TEXT_MAX_BYTES, "%.1f", 100 * scale_cores(scale, cost));
        return buffer;
}

static int amount_width(const Scale *scale) {
        return scale->is_time ? 7 : 12;
}

static const char *cell_text(const Printer *printer, const Row *row, size_t column, char buffer[static 16]) {
        uint32_t value = report_values(printer->report, row)[column];

        if (!printer->layout->keys.items[column]->is_number)
                return value ? profile_string(printer->profile, value) : "-";
        snprintf(buffer, 16, "%u", value);
        return buffer;
}

/* Nothing follows the last column, which is mostly that of the long names. */
static void measure(Printer *printer) {
        const SortKeys *keys = &printer->layout->keys;
        char buffer[16];

        for (size_t i = 0; i + 1 < keys->n; i++)
                printer->widths[i] = (int) strlen(keys->items[i]->heading);
        ARRAY_FOREACH(section, &printer->report->sections)
                ARRAY_FOREACH(row, &section->rows)
                        for (size_t i = 0; i + 1 < keys->n; i++)
                                if (printer->widths[i] < KEY_WIDTH_MAX)
                                        printer->widths[i] =
                                                CLAMP((int) text_print(cell_text(printer, row, i, buffer), NULL),
                                                      printer->widths[i], KEY_WIDTH_MAX);
}

/* The headings if `row` is NULL. */
static void print_keys(const Printer *printer, const Row *row) {
        const SortKeys *keys = &printer->layout->keys;
        int padding = 0;
        char buffer[16];

        for (size_t i = 0; i < keys->n; i++) {
                const char *text = row ? cell_text(printer, row, i, buffer) : keys->items[i]->heading;

                for (padding = MAX(padding, 0) + 2; padding > 0; padding--)
                        putc_unlocked(' ', printer->file);
                padding = printer->widths[i] - (int) text_print(text, printer->file);
        }
        putc_unlocked('\n', printer->file);
}

static bool has_fractions(const Layout *layout) {
        return layout->every_ns % NS_PER_SEC != 0;
}

static int time_width(const Layout *layout) {
        return has_fractions(layout) ? 24 : layout->every_ns ? 20 : 0;
}

static void print_columns(const Printer *printer, const Section *section) {
        const char *ranked = printer->layout->children == CHILDREN_FIRST ? "Children" : "Self";
        int margin = time_width(printer->layout), width = amount_width(&section->scale);

        if (printer->has_children)
                fprintf(printer->file, "%*s%8s %9s %*s %8s\n", margin, "", "Self", "Children", width + 1, ranked,
                        ranked);
        fprintf(printer->file, "%-*s%8s", margin, margin ? "Time" : "", "Share");
        if (printer->has_children)
                fprintf(printer->file, " %9s ", "Share");
        fprintf(printer->file, " %*s %8s", width, amount_heading(&section->scale), "Samples");
        print_keys(printer, NULL);
}

static void print_time(const Printer *printer, const Section *section) {
        char time[TIME_TEXT_MAX_BYTES];

        if (printer->layout->every_ns)
                fprintf(printer->file, "%-*s", time_width(printer->layout),
                        (has_fractions(printer->layout) ? time_format_fraction : time_format)(section->span.start_ns,
                                                                                              time));
}

static void format_figures(const Printer *printer, const Scale *scale, const Row *row,
                           char buffer[static FIGURES_MAX_BYTES]) {
        char children[32] = "", amount[AMOUNT_TEXT_MAX_BYTES];

        if (printer->has_children)
                snprintf(children, sizeof(children), " %8.2f%% ", scale_percent(scale, row->cost.total));
        snprintf(buffer, FIGURES_MAX_BYTES, "%7.2f%%%s %*s %8" PRIu64,
                 scale_percent(scale, printer->has_children ? row->cost.self : row->rank), children,
                 amount_width(scale), format_amount(scale, row->rank, amount), row->rank.samples);
}

static bool is_in_graph(const Printer *printer, const Scale *scale, CallId parent, size_t position) {
        const CallNode *nodes = printer->report->graphs.nodes.items;

        return position < nodes[parent].children.n &&
               scale_percent(scale, nodes[nodes[parent].children.items[position]].cost) >=
                       layout_graph_min_percent(printer->layout);
}

/* Prints what lies below a node. A call that has all of its caller's samples stays in that column, so that a deep stack
 * does not run off the screen:
 *
 *     parse_line
 *     |- 60.00% read_config
 *     |  main
 *     `- 15.00% read_hosts
 */
static void print_graph(const Printer *printer, const Scale *scale, CallId parent, const char *margin) {
        CallTree *tree = &printer->report->graphs;

        call_tree_expand(tree, parent);
        for (size_t i = 0; is_in_graph(printer, scale, parent, i); i++) {
                CallId id = tree->nodes.items[parent].children.items[i];
                const CallNode *node = &tree->nodes.items[id];
                const Symbol *symbol = profile_symbol(printer->profile, node->label);
                bool is_last = !is_in_graph(printer, scale, parent, i + 1);
                bool forks = node->cost.samples != tree->nodes.items[parent].cost.samples;
                _cleanup_free_ char *inner = forks ? string_format("%s%c  ", margin, is_last ? ' ' : '|') : NULL;
                char amount[AMOUNT_TEXT_MAX_BYTES];

                fputs(margin, printer->file);
                if (forks)
                        fprintf(printer->file, "%c- %.2f%% ", is_last ? '`' : '|', scale_percent(scale, node->cost));
                if (forks && !scale->is_time)
                        fprintf(printer->file, "%s ", amount_format(node->cost.value, scale->unit, amount));
                text_print(node->label ? profile_string(printer->profile, symbol_qualified(symbol)) : "[no stack]",
                           printer->file);
                fputs(profile_module(printer->profile, symbol->module)->kind == MODULE_KERNEL ? " [k]\n" : "\n",
                      printer->file);
                print_graph(printer, scale, id, inner ?: margin);
        }
}

static void print_rows(const Printer *printer, const Section *section) {
        const Scale *scale = &section->scale;
        char figures[FIGURES_MAX_BYTES];

        ARRAY_FOREACH(row, &section->rows) {
                /* The long tail of a report is runs of equal costs, and printf() is slow with fractions. */
                if (row == section->rows.items || cost_compare(row->cost.self, row[-1].cost.self) ||
                    cost_compare(row->cost.total, row[-1].cost.total))
                        format_figures(printer, scale, row, figures);
                print_time(printer, section);
                fputs_unlocked(figures, printer->file);
                print_keys(printer, row);
                if (row->graph) {
                        print_graph(printer, scale, row->graph, "          ");
                        fputc('\n', printer->file);
                }
        }
        if (section->n_left_out > 0 && !printer->layout->every_ns)
                fprintf(printer->file, "# %zu more rows; see --limit and --percent-limit\n", section->n_left_out);
}

static void print_relation(const Printer *printer, const Section *section) {
        Cost cost = printer->report->graphs.nodes.items[section->graph].cost;
        bool callers = section->relation == RELATION_CALLERS;

        print_line(printer->file, "# %s of %s, which is in %" PRIu64 " samples, a share of %.2f%%",
                   callers ? "Callers" : "Callees", callers ? printer->layout->callers : printer->layout->callees,
                   cost.samples, scale_percent(&section->scale, cost));
        print_columns(printer, section);
        print_rows(printer, section);

        fputs("\n# All the way:\n", printer->file);
        print_graph(printer, &section->scale, section->graph, "  ");
        fputc('\n', printer->file);
}

static double rate_of(const Section *section) {
        return (double) section->scale.busy.value / (double) (section->scale.is_gauge ? 1 : section->span.covered_ns ?: UINT64_MAX);
}

static void print_interval_columns(Printer *printer, const Section *first) {
        printer->peak_rate = 0;
        ARRAY_FOREACH(section, &printer->report->sections)
                if (section->scale.event == first->scale.event)
                        printer->peak_rate = MAX(printer->peak_rate, rate_of(section));
        fprintf(printer->file, "%-*s %*s %8s %7s  %*s  %s\n", time_width(printer->layout), "Time",
                amount_width(&first->scale), amount_heading(&first->scale), "Samples", "Kernel", BAR_WIDTH, "",
                "Hottest program");
}

static void print_interval(const Printer *printer, const Section *section) {
        int bar = printer->peak_rate > 0 ? (int) (BAR_WIDTH * rate_of(section) / printer->peak_rate + 0.5) : 0;
        uint64_t samples = section->scale.busy.samples;
        char amount[AMOUNT_TEXT_MAX_BYTES];

        print_time(printer, section);
        fprintf(printer->file, " %*s %8" PRIu64 " %6.0f%%", amount_width(&section->scale),
                format_amount(&section->scale, section->scale.busy, amount), samples,
                100 * (double) section->kernel_samples / (double) (samples ?: 1));
        if (section->rows.n > 0) {
                fprintf(printer->file, "  %-*.*s  ", BAR_WIDTH, bar, "********************");
                text_print(profile_string(printer->profile, report_values(printer->report, section->rows.items)[0]),
                           printer->file);
        }
        fputc('\n', printer->file);
}

static void print_section(const Printer *printer, const Section *section) {
        if (printer->layout->every_ns && section->span.covered_ns == 0) {
                print_time(printer, section);
                fprintf(printer->file, "    gap: nothing was sampled for %.0f s\n",
                        ns_to_seconds(section->span.end_ns - section->span.start_ns));
        } else if (printer->layout->totals_only)
                print_interval(printer, section);
        else if (section->relation != RELATION_NONE)
                print_relation(printer, section);
        else
                print_rows(printer, section);
}

void report_print_text(Report *report, const Source *source, bool is_folded, FILE *file) {
        const Layout *layout = report->layout;
        Printer printer = { report, layout, report->profile, file };
        const char *event = NULL;

        printer.has_children =
                layout->children != CHILDREN_HIDDEN && layout->keys.have_frames && !layout->callers && !layout->callees;
        measure(&printer);
        source_print_heading(source, report->profile, file);
        if (is_folded)
                fputs("# Folded: start-up code, interpreters' own functions and unnamed leaves; see --unfold\n", file);
        ARRAY_FOREACH(section, &report->sections) {
                if (EXCHANGE(event, section->scale.event) != section->scale.event) {
                        print_event(&printer, section);
                        if (layout->totals_only)
                                print_interval_columns(&printer, section);
                        else if (section->relation == RELATION_NONE)
                                print_columns(&printer, section);
                }
                print_section(&printer, section);
        }
}
