#include "daemon/resolver/elf/unit-scan.h"

#include <dwarf.h>

#define ABBREVIATIONS_MAX 1024
#define ATTRIBUTES_MAX 64
#define SIZE_VARIES UINT16_MAX

typedef struct Abbreviation {
        uint64_t tag;
        Cursor attributes;
        uint16_t size; /* of an entry's values */
} Abbreviation;

typedef ARRAY(Abbreviation) Abbreviations;

/* What matters here of an entry. */
typedef struct Entry {
        const char *name;
        uint64_t language;
        bool is_declaration, is_skeleton;
} Entry;

static uint16_t form_size(uint64_t form, unsigned word_size) {
        static const uint8_t sizes[] = {
                [DW_FORM_data1] = 1, [DW_FORM_flag] = 1,    [DW_FORM_data2] = 2,     [DW_FORM_data4] = 4,
                [DW_FORM_ref4] = 4,  [DW_FORM_strp] = 4,    [DW_FORM_line_strp] = 4, [DW_FORM_sec_offset] = 4,
                [DW_FORM_data8] = 8, [DW_FORM_data16] = 16,
        };

        if (form == DW_FORM_flag_present || form == DW_FORM_implicit_const)
                return 0;
        return form == DW_FORM_addr ? word_size : form < sizeof(sizes) && sizes[form] ? sizes[form] : SIZE_VARIES;
}

/* Returns false after the last. */
static bool attribute_read(Cursor *attributes, uint64_t *ret_name, uint64_t *ret_form) {
        *ret_name = cursor_varint(attributes);
        *ret_form = cursor_varint(attributes);
        if (*ret_form == DW_FORM_implicit_const)
                cursor_varint(attributes);
        return *ret_name != 0;
}

/* GCC numbers them in order, from 1. */
static Abbreviations abbreviations_read(Cursor table, unsigned word_size) {
        Abbreviations list = {};

        while (list.n < ABBREVIATIONS_MAX && cursor_varint(&table) == list.n + 1) {
                Abbreviation abbreviation = { cursor_varint(&table) };
                size_t n = 0;

                cursor_skip(&table, 1);
                abbreviation.attributes = table;
                for (uint64_t name, form; attribute_read(&table, &name, &form); n++) {
                        if (n == ATTRIBUTES_MAX)
                                return list;
                        abbreviation.size = MIN(abbreviation.size + form_size(form, word_size), SIZE_VARIES);
                }
                array_push(&list, abbreviation);
        }
        return list;
}

static void value_skip(Cursor *values, uint64_t form, unsigned word_size) {
        if (form == DW_FORM_string)
                cursor_string(values);
        else if (form == DW_FORM_udata || form == DW_FORM_sdata)
                cursor_varint(values);
        else if (form == DW_FORM_exprloc || form == DW_FORM_block1)
                cursor_skip(values, form == DW_FORM_block1 ? cursor_unsigned(values, 1) : cursor_varint(values));
        else
                cursor_skip(values,
                            form_size(form, word_size) == SIZE_VARIES ? UINT64_MAX : form_size(form, word_size));
}

static Entry entry_read(Cursor *values, Cursor attributes, Cursor strings, unsigned word_size) {
        Entry entry = {};

        for (uint64_t name, form; attribute_read(&attributes, &name, &form); value_skip(values, form, word_size)) {
                if (name == DW_AT_name && strings.bytes)
                        entry.name = form == DW_FORM_string ? cursor_string_at(*values, 0)
                                                            : cursor_string_at(strings, cursor_peek(*values, 0, 4));
                else if (name == DW_AT_language)
                        entry.language = cursor_peek(*values, 0, form == DW_FORM_data1 ? 1 : 2);
                entry.is_declaration |= name == DW_AT_declaration;
                entry.is_skeleton |= name == DW_AT_GNU_dwo_name || name == DW_AT_dwo_name;
        }
        return entry;
}

bool unit_scan(const UnitBytes *bytes, uint64_t header_offset, FunctionNames *names) {
        Cursor unit = cursor_slice(bytes->entries, header_offset + 4, cursor_peek(bytes->entries, header_offset, 4));
        bool is_old = cursor_peek(unit, 0, 2) < 5;
        unsigned word_size = cursor_peek(unit, is_old ? 6 : 3, 1);
        _cleanup_(array_cleanup) Abbreviations abbreviations =
                abbreviations_read(cursor_at(bytes->abbreviations, cursor_peek(unit, is_old ? 2 : 4, 4)), word_size);
        bool is_c = false;

        for (cursor_skip(&unit, is_old ? 7 : 8); unit.left > 0;) {
                uint64_t code = cursor_varint(&unit);

                if (code == 0)
                        continue;
                if (code > abbreviations.n)
                        return false;

                const Abbreviation *kind = &abbreviations.items[code - 1];
                bool is_function = kind->tag == DW_TAG_subprogram;
                if (is_c && !is_function && kind->size != SIZE_VARIES) {
                        cursor_skip(&unit, kind->size);
                        continue;
                }

                Entry entry =
                        entry_read(&unit, kind->attributes, is_function ? bytes->strings : CURSOR_FAILED, word_size);
                if (entry.name && !entry.is_declaration)
                        array_push(names, entry.name);
                if (is_c)
                        continue;
                is_c = entry.language == DW_LANG_C89 || entry.language == DW_LANG_C99 || entry.language == DW_LANG_C11;
                if (!is_c || entry.is_skeleton)
                        return entry.language == DW_LANG_Mips_Assembler;
        }
        return is_c && !unit.failed;
}
