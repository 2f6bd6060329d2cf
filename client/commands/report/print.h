/* A report as text, and as JSON. */
#pragma once

#include "client/analysis/warnings.h"
#include "client/commands/report/rows.h"

void report_print_text(Report *report, const Source *source, bool is_folded, FILE *file);
void report_print_json(const Report *report, const Warnings *warnings, FILE *file);
