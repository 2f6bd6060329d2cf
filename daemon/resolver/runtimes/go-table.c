#include "daemon/resolver/runtimes/go-table.h"

#include "proto/base/search.h"

/* Positions in a function's two lists: of its further tables of values, and of its data. */
#define VALUES_INLINE_INDEX 2
#define DATA_INLINE_TREE 3

static unsigned version_from_magic(uint64_t magic) {
        static const uint8_t versions[] = { [0x0] = 18, [0x1] = 20, [0xa] = 16, [0xb] = 2, [0xf] = 0 };

        return magic >> 4 == 0xfffffff ? versions[magic & 0xf] : 0;
}

/* The index has two fields for each function, its address and where it is described, and then a last address. */
static unsigned index_field_size(const GoTable *table) {
        return table->version >= 18 ? 4 : table->word_size;
}

static uint64_t index_field(const GoTable *table, uint64_t number) {
        return cursor_peek(table->index, number * index_field_size(table), index_field_size(table));
}

uint64_t go_function_address(const GoTable *table, uint64_t function) {
        return table->text_address + index_field(table, 2 * function);
}

bool go_table_parse(GoTable *table, Cursor bytes) {
        GoTable parsed = {
                .version = version_from_magic(cursor_peek(bytes, 0, 6)),
                .quantum = cursor_peek(bytes, 6, 1),
                .word_size = cursor_peek(bytes, 7, 1),
        };
        Cursor header = cursor_at(bytes, 8);
        unsigned word_size = parsed.word_size;

        if (!parsed.version || parsed.quantum < 1 || parsed.quantum > 4 || (word_size != 4 && word_size != 8))
                return false;

        parsed.n_functions = cursor_unsigned(&header, word_size);
        if (parsed.version == 2) {
                parsed.index = header;
                parsed.functions = parsed.names = parsed.values = bytes;
        } else {
                cursor_skip(&header, parsed.version >= 18 ? 2 * word_size : word_size);
                parsed.names = cursor_at(bytes, cursor_unsigned(&header, word_size));
                parsed.units = cursor_at(bytes, cursor_unsigned(&header, word_size));
                parsed.files = cursor_at(bytes, cursor_unsigned(&header, word_size));
                parsed.values = cursor_at(bytes, cursor_unsigned(&header, word_size));
                parsed.index = parsed.functions = cursor_at(bytes, cursor_unsigned(&header, word_size));
        }
        if (parsed.n_functions == 0 || parsed.n_functions >= parsed.index.left / 2 / index_field_size(&parsed))
                return false;

        /* The first function's description repeats its address, which bytes that only look like a header do not. */
        Cursor first = cursor_at(parsed.functions, index_field(&parsed, 1));
        if (first.failed || cursor_peek(first, 0, index_field_size(&parsed)) != index_field(&parsed, 0))
                return false;

        *table = parsed;
        return true;
}

/* The fixed fields end with the number of data, and the two lists follow them. */
static void function_find_inlines(const GoTable *table, Cursor fields, GoFunction *function) {
        uint64_t n_values = cursor_peek(fields, 24, 4);

        cursor_skip(&fields, table->version >= 20 ? 39 : 35);
        if (cursor_unsigned(&fields, 1) <= DATA_INLINE_TREE || n_values <= VALUES_INLINE_INDEX)
                return;
        function->inlines = cursor_peek(fields, 4 * (uint64_t) VALUES_INLINE_INDEX, 4);
        function->inline_tree =
                cursor_at(table->function_data, cursor_peek(fields, 4 * (n_values + DATA_INLINE_TREE), 4));
}

bool go_function_find(const GoTable *table, uint64_t address, GoFunction *ret_function) {
        size_t n =
                table->version ? COUNT_WHILE(i, table->n_functions + 1, go_function_address(table, i) <= address) : 0;

        if (n == 0 || n > table->n_functions)
                return false;

        Cursor fields = cursor_at(cursor_at(table->functions, index_field(table, 2 * n - 1)), index_field_size(table));
        *ret_function = (GoFunction){
                .extent.address = go_function_address(table, n - 1),
                .extent.size = go_function_address(table, n) - go_function_address(table, n - 1),
                .name = cursor_string_at(table->names, cursor_peek(fields, 0, 4)),
                .frame_sizes = cursor_peek(fields, 12, 4),
                .files = cursor_peek(fields, 16, 4),
                .lines = cursor_peek(fields, 20, 4),
                .unit = cursor_peek(fields, 28, 4),
                .start_line = table->version >= 20 ? cursor_peek(fields, 32, 4) : 0,
                .flags = table->version >= 16 ? cursor_peek(fields, table->version >= 20 ? 37 : 33, 1) : 0,
        };
        if (table->version >= 18)
                function_find_inlines(table, fields, ret_function);
        /* C code that Go's linker has placed among its own has no frame sizes. */
        return !fields.failed && ret_function->name && *ret_function->name && ret_function->frame_sizes;
}

/* A table of values is pairs of varints: a change of the value, zigzag-encoded, and for how long the value holds. */
int32_t go_value_at(const GoTable *table, const GoFunction *function, uint32_t start, uint64_t address) {
        Cursor pairs = start ? cursor_at(table->values, start) : CURSOR_FAILED;
        uint64_t end = function->extent.address;
        uint32_t value = UINT32_MAX;

        for (bool first = true; !pairs.failed; first = false) {
                uint32_t change = (uint32_t) cursor_varint(&pairs);

                if (change == 0 && !first)
                        break;
                value += -(change & 1) ^ change >> 1;
                end += cursor_varint(&pairs) * table->quantum;
                if (address < end && !pairs.failed)
                        return (int32_t) value;
        }
        return -1;
}

static void function_find_line(const GoTable *table, const GoFunction *function, uint64_t address, NamedFrame *frame) {
        int32_t file = go_value_at(table, function, function->files, address);
        int32_t line = go_value_at(table, function, function->lines, address);
        Cursor entry = cursor_slice(table->units, 4 * ((uint64_t) function->unit + (uint32_t) file), 4);

        if (file < 0 || line < 0 || entry.failed)
                return;
        frame->file = cursor_string_at(table->files, cursor_peek(entry, 0, 4));
        frame->line = (uint32_t) line;
}

/* An entry of the tree names the function, and an instruction of its caller that has the line of the call. From
 * Go 1.20 on, the function's start line follows. */
size_t go_function_frames(const GoTable *table, const GoFunction *function, uint64_t address,
                          NamedFrame ret_frames[NAME_FRAMES_MAX]) {
        uint64_t entry_bytes = table->version >= 20 ? 16 : 20, name_field = table->version >= 20 ? 4 : 12;
        size_t n = 0;

        for (int32_t index; (index = go_value_at(table, function, function->inlines, address)) >= 0; n++) {
                Cursor entry = cursor_at(function->inline_tree, (uint64_t) index * entry_bytes + name_field);
                Cursor name = cursor_at(table->names, cursor_unsigned(&entry, 4) - 1);
                uint64_t call = cursor_unsigned(&entry, 4);
                /* A name follows the end of another, which few offsets into other data would. */
                bool is_name = cursor_unsigned(&name, 1) == 0 && cursor_peek(name, 0, 1) != 0;

                if (entry.failed || !is_name || call >= function->extent.size || n == NAME_FRAMES_MAX - 1) {
                        ret_frames[0] = (NamedFrame){ .name = function->name, .start_line = function->start_line };
                        return 1;
                }
                ret_frames[n] = (NamedFrame){ .name = cursor_string(&name),
                                              .start_line = table->version >= 20 ? cursor_peek(entry, 0, 4) : 0 };
                function_find_line(table, function, address, &ret_frames[n]);
                address = function->extent.address + call;
        }
        ret_frames[n] = (NamedFrame){ .name = function->name, .start_line = function->start_line };
        function_find_line(table, function, address, &ret_frames[n]);
        return n + 1;
}
