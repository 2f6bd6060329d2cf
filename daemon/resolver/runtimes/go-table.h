/* The table that Go's runtime keeps of its functions, which no stripping removes: names, lines, inlining and frame
 * sizes. The formats are those of Go 1.2, 1.16, 1.18 and 1.20 onwards. */
#pragma once

#include "daemon/resolver/elf/image.h"
#include "daemon/resolver/elf/naming.h"

typedef struct GoTable {
        unsigned version; /* the minor one; 0 if there is no table */
        unsigned quantum, word_size;
        uint64_t n_functions;
        Cursor index, functions, names, units, files, values;
        /* From the module data. */
        uint64_t text_address;
        Cursor function_data;
} GoTable;

typedef struct GoFunction {
        Extent extent;
        const char *name;
        uint32_t frame_sizes, files, lines, inlines; /* where these tables of values start */
        Cursor inline_tree;
        uint32_t unit, start_line;
        uint8_t flags;
} GoFunction;

bool go_table_parse(GoTable *table, Cursor bytes);

bool go_function_find(const GoTable *table, uint64_t address, GoFunction *ret_function);
/* Of the function with this index. */
uint64_t go_function_address(const GoTable *table, uint64_t function);
/* From the table of values at `start`; negative if it has none for the address. */
int32_t go_value_at(const GoTable *table, const GoFunction *function, uint32_t start, uint64_t address);
/* The functions that are inlined at the address, innermost first, and then this one. Returns how many that makes. */
size_t go_function_frames(const GoTable *table, const GoFunction *function, uint64_t address,
                          NamedFrame ret_frames[NAME_FRAMES_MAX]);
