/* A comparison as text, as JSON and as a flame graph. Write errors are left in the FILE. */
#pragma once

#include "client/analysis/culprit.h"
#include "client/analysis/warnings.h"

/* One of the two things compared. */
typedef struct Operand {
        const char *text; /* as typed */
        Source source;
        Profile *profile;
        Warnings warnings;
} Operand;

typedef struct DiffReport {
        const Diff *diff;        /* of the whole stacks: it decides what is a regression */
        const Diff *shown;       /* of the stacks as text has them */
        const Culprit *culprit;  /* in that */
        const Operand *operands; /* by Side */
        size_t limit;            /* rows in each list; 0 for the format's own */
        double fail_above;       /* a fraction; negative if none was given */
        bool unfold;
} DiffReport;

void diff_print_text(const DiffReport *report, FILE *file);
void diff_print_json(const DiffReport *report, FILE *file);
void diff_print_html(const DiffReport *report, FILE *file);

/* Names on stderr what has grown by more than `fail_above`, and returns whether anything has. */
bool diff_report_regressions(const DiffReport *report);
