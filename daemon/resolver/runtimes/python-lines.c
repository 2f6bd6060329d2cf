#include "daemon/resolver/runtimes/python.h"

#define NO_LINE (-128)

enum {
        LOCATION_SAME_LINE = 10, /* and the next two forms are one and two lines on; those before it are short */
        LOCATION_NO_COLUMNS = 13,
        LOCATION_LONG,
        LOCATION_NONE,
};

/* Up to 3.9: pairs of how far the next line's code is, and how far that line. The last line runs to the end. */
static uint32_t line_from_starts(Cursor table, uint32_t line, uint32_t instruction) {
        bool may_be_cut = table.left > 0 && table.left % PYTHON_LINES_STEP_BYTES == 0;
        uint64_t start = 0;

        while (table.left >= 2) {
                start += cursor_unsigned(&table, 1);
                if (start > instruction)
                        return line;
                line += (uint32_t) cursor_signed(&table, 1);
        }
        return may_be_cut ? 0 : line;
}

/* 3.10: pairs of a range's size, and how far its line is from the last. */
static uint32_t line_from_ranges(Cursor table, uint32_t line, uint32_t instruction) {
        uint64_t end = 0;

        while (table.left >= 2) {
                end += cursor_unsigned(&table, 1);

                int64_t step = cursor_signed(&table, 1);
                line += step == NO_LINE ? 0 : (uint32_t) step;
                if (end > instruction)
                        return step == NO_LINE ? 0 : line;
        }
        return 0;
}

/* Six bits to a byte, and the sign in the lowest. */
static uint32_t location_read_step(Cursor *table) {
        uint32_t value = 0, byte = 0x40;

        for (unsigned shift = 0; byte & 0x40 && shift < 32; shift += 6) {
                byte = (uint32_t) cursor_unsigned(table, 1);
                value |= (byte & 0x3f) << shift;
        }
        return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11 on: only an entry's first byte has the top bit. It gives the form, and the range's size in code units. */
static uint32_t line_from_locations(Cursor table, uint32_t line, uint32_t instruction) {
        uint64_t end = 0;

        for (size_t i = 0; i < table.left; i++) {
                uint32_t first = table.bytes[i], form = first >> 3 & 15;
                Cursor rest = {};

                if (!(first & 0x80))
                        continue;
                if (form == LOCATION_NO_COLUMNS || form == LOCATION_LONG) {
                        rest = cursor_at(table, i + 1);
                        line += location_read_step(&rest);
                } else if (form > LOCATION_SAME_LINE && form < LOCATION_NO_COLUMNS)
                        line += form - LOCATION_SAME_LINE;

                end += 2 * ((first & 7) + UINT64_C(1));
                if (end > instruction)
                        return form == LOCATION_NONE || rest.failed ? 0 : line;
        }
        return 0;
}

uint32_t python_line(uint32_t minor, Cursor table, uint32_t first_line, uint32_t instruction) {
        if (table.failed)
                return 0;
        if (minor <= 9)
                return line_from_starts(table, first_line, instruction);
        return minor == 10 ? line_from_ranges(table, first_line, instruction)
                           : line_from_locations(table, first_line, instruction);
}
