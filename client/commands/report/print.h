/* A report as text, and as JSON. */
#pragma once

#include "client/analysis/warnings.h"
#include "client/commands/report/rows.h"

void report_print_text(const Report *report, const Source *source, FILE *file);
void report_print_json(const Report *report, const Warnings *warnings, FILE *file);

/* What lies below `root`, with lines that are indented by `margin`. */
void report_print_graph(const Report *report, const Scale *scale, CallId root, int margin, FILE *file);
