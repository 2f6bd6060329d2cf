/* The table that Go's runtime keeps of its functions, which no stripping removes: names, lines and frame sizes. The
 * formats are those of Go 1.2, 1.16, 1.18 and 1.20 onwards. */
#pragma once

#include "daemon/resolver/image.h"
#include "daemon/resolver/naming.h"
#include "daemon/resolver/rule.h"

typedef struct GoTable {
        unsigned version; /* the minor one; 0 if there is no table */
        unsigned quantum, word_size;
        uint64_t n_functions, text_address;
        Cursor index, functions, names, units, files, values;
} GoTable;

typedef struct GoFunction {
        Extent extent;
        const char *name;
        uint32_t frame_sizes, files, lines; /* where these tables of values start */
        uint32_t unit;
        uint8_t flags;
} GoFunction;

/* `text_address` serves if the table's own is left for the loader to fill in. */
bool go_table_parse(GoTable *table, Cursor bytes, uint64_t text_address);
bool go_table_find(GoTable *table, const Image *image);

bool go_function_find(const GoTable *table, uint64_t address, GoFunction *ret_function);
/* What the BPF program needs to find goroutines' stacks. */
void go_table_hint(const GoTable *table, const Image *image, struct process_hint *hint);
void go_function_line(const GoTable *table, const GoFunction *function, uint64_t address, NamedFrame *frame);
bool go_function_rule(const GoTable *table, const GoFunction *function, uint64_t address, Rule *rule);
