/* The model's structures as tables of columns, so that encoding, checking and copying are each written once. Column
 * names are part of the protocol and of the file formats: add, but never rename. */
#pragma once

#include "proto/model/profile.h"

#define COLUMN_NUMBER ROW_KINDS

typedef struct Column {
        const char *name; /* NULL ends the list */
        size_t offset, size;
        RowKind refers;  /* the kind whose id it holds, or COLUMN_NUMBER */
        unsigned detail; /* it is 0 in a profile without this */
        bool is_host;
} Column;

typedef struct Schema {
        const char *name;
        size_t size;
        const Column *columns; /* NULL for strings and stacks */
} Schema;

/* Room for a structure of any schema. */
typedef union AnyRow {
        uint64_t words[POOL_BLANK_SIZE / sizeof(uint64_t)];
        Sample sample;
        CpuTotal cpu;
        Span span;
        ProcessTotal process_total;
} AnyRow;

extern const Schema row_schemas[ROW_KINDS], sample_schema, cpu_schema, span_schema, process_total_schema;

static inline uint64_t column_get(const Column *column, const void *row) {
        const char *field = (const char *) row + column->offset;
        uint64_t wide;
        uint32_t narrow;

        if (column->size == sizeof(wide))
                return memcpy(&wide, field, sizeof(wide)), wide;
        return memcpy(&narrow, field, sizeof(narrow)), narrow;
}

static inline void column_set(const Column *column, void *row, uint64_t value) {
        char *field = (char *) row + column->offset;
        uint32_t narrow = (uint32_t) value;

        if (column->size == sizeof(value))
                memcpy(field, &value, sizeof(value));
        else
                memcpy(field, &narrow, sizeof(narrow));
}
