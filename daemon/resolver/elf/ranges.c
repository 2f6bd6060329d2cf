#include "daemon/resolver/elf/ranges.h"

#include "proto/base/search.h"

#define RANGES_MAX 500000
#define LISTS_HEADER_BYTES 12

/* Linkers leave what they discard at address 0, or 1. */
void ranges_add(Ranges *ranges, uint64_t start, uint64_t end, Dwarf_Off offset) {
        if (start > 1 && start < end && ranges->n < RANGES_MAX)
                array_push(ranges, (CodeRange){ start, end, offset });
}

static int range_compare(const void *a, const void *b) {
        return COMPARE(((const CodeRange *) a)->start, ((const CodeRange *) b)->start);
}

void ranges_sort(Ranges *ranges) {
        array_sort(ranges, range_compare);
}

const CodeRange *ranges_find(const Ranges *ranges, uint64_t address) {
        size_t n = COUNT_WHILE(i, ranges->n, ranges->items[i].start <= address);

        return n > 0 && address < ranges->items[n - 1].end ? &ranges->items[n - 1] : NULL;
}

/* Before DWARF 5, range lists stay in the program. */
SplitTables split_tables_find(Dwarf_Die *skeleton, const Image *skeleton_sections, const Image *split_sections) {
        SplitTables split = {
                .entries = image_section_bytes(split_sections, ".debug_info"),
                .addresses =
                        cursor_at(image_section_bytes(skeleton_sections, ".debug_addr"),
                                  die_number(skeleton, DW_AT_addr_base) ?: die_number(skeleton, DW_AT_GNU_addr_base)),
                .base = die_address(skeleton, DW_AT_low_pc, &(SplitTables){}),
                .word_size = image_word_size(skeleton_sections),
        };

        dwarf_cu_info(skeleton->cu, &split.version, NULL, NULL, NULL, NULL, NULL, NULL);
        split.lists = split.version >= 5 ? image_section_bytes(split_sections, ".debug_rnglists")
                                         : cursor_at(image_section_bytes(skeleton_sections, ".debug_ranges"),
                                                     die_number(skeleton, DW_AT_GNU_ranges_base));
        return split;
}

static uint64_t split_address(const SplitTables *split, uint64_t index) {
        return cursor_peek(split->addresses, index * split->word_size, split->word_size);
}

/* An index or an offset, as it is written. */
static uint64_t split_value(const SplitTables *split, const Dwarf_Attribute *attribute) {
        Cursor value = cursor_at(split->entries, (uintptr_t) attribute->valp - (uintptr_t) split->entries.bytes);

        if (attribute->form >= DW_FORM_addrx1 && attribute->form <= DW_FORM_addrx4)
                return cursor_unsigned(&value, 1 + attribute->form - DW_FORM_addrx1);
        return attribute->form == DW_FORM_sec_offset ? cursor_unsigned(&value, 4) : cursor_varint(&value);
}

uint64_t die_address(Dwarf_Die *die, unsigned name, const SplitTables *split) {
        Dwarf_Attribute attribute;
        Dwarf_Addr address;

        if (!dwarf_attr(die, name, &attribute))
                return 0;
        if (split->version)
                return split_address(split, split_value(split, &attribute));
        return dwarf_formaddr(&attribute, &address) == 0 ? address : 0;
}

static void ranges_add_pairs(Ranges *ranges, Cursor list, const SplitTables *split, Dwarf_Off offset) {
        for (uint64_t base = split->base;;) {
                uint64_t start = cursor_unsigned(&list, split->word_size),
                         end = cursor_unsigned(&list, split->word_size);

                if (start == 0 && end == 0)
                        return;
                if (sign_extend(start, 8 * split->word_size) == -1)
                        base = end;
                else
                        ranges_add(ranges, base + start, base + end, offset);
        }
}

/* A split unit has no relocations, and so none of the kinds of entry that hold an address. */
static void ranges_add_list(Ranges *ranges, Cursor list, const SplitTables *split, Dwarf_Off offset) {
        for (uint64_t base = split->base, kind; (kind = cursor_unsigned(&list, 1)) != DW_RLE_end_of_list;) {
                uint64_t first = cursor_varint(&list), start = split_address(split, first);

                if (kind == DW_RLE_base_addressx)
                        base = start;
                else if (kind == DW_RLE_startx_endx)
                        ranges_add(ranges, start, split_address(split, cursor_varint(&list)), offset);
                else if (kind == DW_RLE_startx_length)
                        ranges_add(ranges, start, start + cursor_varint(&list), offset);
                else if (kind == DW_RLE_offset_pair)
                        ranges_add(ranges, base + first, base + cursor_varint(&list), offset);
                else
                        return;
        }
}

void ranges_add_die(Ranges *ranges, Dwarf_Die *die, const SplitTables *split, Dwarf_Off offset) {
        Dwarf_Attribute attribute;
        Dwarf_Addr base, start, end;

        if (!split->version)
                for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
                        ranges_add(ranges, start, end, offset);
        else if (dwarf_attr(die, DW_AT_ranges, &attribute)) {
                uint64_t at = split_value(split, &attribute);

                if (attribute.form == DW_FORM_rnglistx)
                        at = LISTS_HEADER_BYTES + cursor_peek(split->lists, LISTS_HEADER_BYTES + 4 * at, 4);
                (split->version >= 5 ? ranges_add_list : ranges_add_pairs)(ranges, cursor_at(split->lists, at), split,
                                                                           offset);
        } else if ((start = die_address(die, DW_AT_low_pc, split)))
                ranges_add(ranges, start, start + die_number(die, DW_AT_high_pc), offset);
}
