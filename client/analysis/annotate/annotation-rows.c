/* The half of annotation.h that lays an annotation out. */
#include <inttypes.h>

#include "client/analysis/annotate/annotation.h"
#include "proto/base/memory.h"

typedef struct SourceLine {
        uint32_t file, line;
} SourceLine;

static Table line_costs(const Annotation *annotation) {
        Table costs = TABLE_INIT(SourceLine, AnnotationRow);

        ARRAY_FOREACH(instruction, &annotation->instructions) {
                AnnotationRow *row = table_put(&costs, &(SourceLine){ instruction->file, instruction->line });

                row->instruction = row->instruction ?: instruction;
                row->is_source = true;
                cost_sum(&row->cost, instruction->cost);
        }
        return costs;
}

AnnotationRows annotation_rows(const Annotation *annotation, bool with_source) {
        _cleanup_(table_deinit) Table costs = line_costs(annotation);
        AnnotationRows rows = {};
        SourceLine shown = {};

        ARRAY_FOREACH(instruction, &annotation->instructions) {
                if (with_source && instruction->line &&
                    (instruction->file != shown.file || instruction->line != shown.line)) {
                        shown = (SourceLine){ instruction->file, instruction->line };
                        array_push(&rows, (AnnotationRow){ instruction, true,
                                                           ((AnnotationRow *) table_get(&costs, &shown))->cost });
                }
                array_push(&rows, (AnnotationRow){ instruction, false, instruction->cost });
        }
        return rows;
}

static int compare_rows(const void *left, const void *right) {
        const AnnotationRow *a = left, *b = right;

        return cost_compare(a->cost, b->cost) ?: COMPARE(a->instruction, b->instruction);
}

AnnotationRows annotation_hottest(const Annotation *annotation) {
        _cleanup_(table_deinit) Table costs = line_costs(annotation);
        AnnotationRows rows = {};

        TABLE_FOREACH(AnnotationRow, row, &costs)
                if (row->instruction->line && row->cost.samples)
                        array_push(&rows, *row);
        ARRAY_FOREACH(instruction, &annotation->instructions)
                if (!instruction->line && instruction->cost.samples)
                        array_push(&rows, (AnnotationRow){ instruction, false, instruction->cost });
        array_sort(&rows, compare_rows);
        return rows;
}

double annotation_percent(const Annotation *annotation, Cost cost) {
        return scale_percent(&(Scale){ .busy = annotation->cost }, cost);
}

char *annotation_code(const Annotation *annotation, const Instruction *instruction) {
        const char *text = annotation_string(annotation, instruction->text);
        char mark = instruction->is_target ? '>' : ' ';

        if (!instruction->text)
                return string_format("  offset 0x%" PRIx64, instruction->address - annotation->start);
        if (!instruction->called_samples)
                return string_format("%c %8" PRIx64 ":  %s", mark, instruction->address, text);
        return string_format("%c %8" PRIx64 ":  %-24s # %" PRIu64 " samples%s in %s", mark, instruction->address, text,
                             instruction->called_samples,
                             instruction->callee_samples < instruction->called_samples ? ", most" : "",
                             annotation_string(annotation, instruction->callee));
}

const char *annotation_source(Annotation *annotation, const Instruction *instruction) {
        return source_texts_line(&annotation->sources, annotation_string(annotation, instruction->file),
                                 instruction->line);
}
