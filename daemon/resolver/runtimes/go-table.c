#include "daemon/resolver/runtimes/go-table.h"

#include "proto/base/search.h"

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

bool go_table_parse(GoTable *table, Cursor bytes, uint64_t text_address) {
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
                cursor_skip(&header, word_size);
                if (parsed.version >= 18)
                        parsed.text_address = cursor_unsigned(&header, word_size) ?: text_address;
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

/* Go's own note has its build ID, and outlives section headers. */
static bool image_is_go(const Image *image) {
        GElf_Shdr header;

        if (image_section(image, ".go.buildinfo", &header) || image_section(image, ".note.go.buildid", &header))
                return true;
        ARRAY_FOREACH(segment, &image->segments) {
                Cursor notes = cursor_slice(image_bytes(image), segment->p_offset, MIN(segment->p_filesz, 4 * KIB));

                if (segment->p_type == PT_NOTE && notes.bytes && memmem(notes.bytes, notes.left, "\4\0\0\0Go\0\0", 8))
                        return true;
        }
        return false;
}

bool go_table_find(GoTable *table, const Image *image) {
        GElf_Shdr text;
        uint64_t text_address = image_section(image, ".text", &text) ? text.sh_addr : 0;

        if (go_table_parse(table, image_section_bytes(image, ".gopclntab"), text_address) ||
            go_table_parse(table, image_section_bytes(image, ".data.rel.ro.gopclntab"), text_address))
                return true;
        if (!image_is_go(image))
                return false;

        /* A system linker merges it into another section. */
        ARRAY_FOREACH(segment, &image->segments) {
                if (segment->p_type != PT_LOAD || segment->p_flags & PF_X)
                        continue;
                for (Cursor bytes = image_at(image, segment->p_vaddr); bytes.left > 8; cursor_skip(&bytes, 4))
                        if (bytes.bytes[3] == 0xff && go_table_parse(table, bytes, text_address))
                                return true;
                image_drop_pages(image);
        }
        return false;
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
                .flags = table->version >= 16 ? cursor_peek(fields, table->version >= 20 ? 37 : 33, 1) : 0,
        };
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

void go_function_line(const GoTable *table, const GoFunction *function, uint64_t address, NamedFrame *frame) {
        int32_t file = go_value_at(table, function, function->files, address);
        int32_t line = go_value_at(table, function, function->lines, address);
        Cursor entry = cursor_slice(table->units, 4 * ((uint64_t) function->unit + (uint32_t) file), 4);

        if (file < 0 || line < 0 || entry.failed)
                return;
        frame->file = cursor_string_at(table->files, cursor_peek(entry, 0, 4));
        frame->line = (uint32_t) line;
}
