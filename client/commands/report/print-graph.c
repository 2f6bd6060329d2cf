/* A call that is the only way on stays in its caller's column, so that a deep stack does not run off the screen:
 *
 *     parse_line
 *     |- 60.00% read_config
 *     |  main
 *     `- 15.00% read_hosts
 */
#include "client/commands/report/print.h"
#include "proto/base/text.h"

typedef struct Printer {
        const Report *report;
        const Scale *scale;
        FILE *file;
        Bytes margin;
} Printer;

static const CallNode *node_of(const Printer *printer, CallId id) {
        return &printer->report->graphs.nodes.items[id];
}

static bool is_shown(const Printer *printer, CallId id) {
        return id && scale_percent(printer->scale, node_of(printer, id)->cost) >=
                             layout_graph_min_percent(printer->report->layout);
}

static void print_node(const Printer *printer, const CallNode *node, const char *lead) {
        const Profile *profile = printer->report->profile;
        const Symbol *symbol = profile_symbol(profile, node->symbol);

        fprintf(printer->file, "%.*s%s", (int) printer->margin.n, printer->margin.items, lead);
        text_print(node->symbol ? profile_string(profile, symbol->name) : "[no stack]", printer->file);
        fputs(profile_module(profile, symbol->module)->kind == MODULE_KERNEL ? " [k]\n" : "\n", printer->file);
}

static void print_below(Printer *printer, const CallNode *node) {
        while (is_shown(printer, node->first_child) &&
               node_of(printer, node->first_child)->cost.samples == node->cost.samples) {
                node = node_of(printer, node->first_child);
                print_node(printer, node, "");
        }

        for (CallId id = node->first_child; is_shown(printer, id); id = node_of(printer, id)->next_sibling) {
                const CallNode *child = node_of(printer, id);
                bool is_last = !is_shown(printer, child->next_sibling);
                char lead[64], amount[AMOUNT_TEXT_MAX_BYTES];
                size_t outer = printer->margin.n;

                snprintf(lead, sizeof(lead), "%c- %.2f%% %s%s", is_last ? '`' : '|',
                         scale_percent(printer->scale, child->cost),
                         printer->scale->is_time ? "" : amount_format(child->cost.value, printer->scale->unit, amount),
                         printer->scale->is_time ? "" : " ");
                print_node(printer, child, lead);

                array_append(&printer->margin, is_last ? "   " : "|  ", 3);
                print_below(printer, child);
                printer->margin.n = outer;
        }
}

void report_print_graph(const Report *report, const Scale *scale, CallId root, int margin, FILE *file) {
        Printer printer = { report, scale, file };

        while (margin-- > 0)
                array_push(&printer.margin, ' ');
        print_below(&printer, node_of(&printer, root));
        array_deinit(&printer.margin);
}
