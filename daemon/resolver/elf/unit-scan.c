#include "daemon/resolver/elf/unit-scan.h"

#include "daemon/resolver/elf/die.h"
#include "daemon/resolver/elf/form.h"

#define ABBREVIATIONS_MAX 1024
#define ATTRIBUTES_MAX 64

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
                        abbreviation.size = MIN(abbreviation.size + form_size(form, word_size), FORM_SIZE_VARIES);
                }
                array_push(&list, abbreviation);
        }
        return list;
}

static Entry entry_read(Cursor *values, Cursor attributes, Cursor strings, unsigned word_size) {
        Entry entry = {};

        for (uint64_t name, form; attribute_read(&attributes, &name, &form); form_read(values, form, word_size)) {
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

UnitBytes unit_bytes_find(const Image *image) {
        return (UnitBytes){ image_section_bytes(image, ".debug_info"), image_section_bytes(image, ".debug_abbrev"),
                            image_section_bytes(image, ".debug_str") };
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
                if (is_c && !is_function && kind->size != FORM_SIZE_VARIES) {
                        cursor_skip(&unit, kind->size);
                        continue;
                }

                Entry entry =
                        entry_read(&unit, kind->attributes, is_function ? bytes->strings : CURSOR_FAILED, word_size);
                if (entry.name && !entry.is_declaration)
                        array_push(names, entry.name);
                if (is_c)
                        continue;
                is_c = language_is_c(entry.language);
                if (!is_c || entry.is_skeleton)
                        return entry.language == DW_LANG_Mips_Assembler;
        }
        return is_c && !unit.failed;
}
