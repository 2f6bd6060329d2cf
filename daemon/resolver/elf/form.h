/* DWARF's forms of values, for the bytes that are read without libdw. Offsets are of 32 bits. */
#pragma once

#include <dwarf.h>

#include "daemon/channel/cursor.h"

#define FORM_SIZE_VARIES UINT16_MAX

static inline uint16_t form_size(uint64_t form, unsigned word_size) {
        static const uint8_t sizes[] = {
                [DW_FORM_data1] = 1, [DW_FORM_flag] = 1,    [DW_FORM_data2] = 2,     [DW_FORM_data4] = 4,
                [DW_FORM_ref4] = 4,  [DW_FORM_strp] = 4,    [DW_FORM_line_strp] = 4, [DW_FORM_sec_offset] = 4,
                [DW_FORM_data8] = 8, [DW_FORM_data16] = 16,
        };

        if (form == DW_FORM_flag_present || form == DW_FORM_implicit_const)
                return 0;
        return form == DW_FORM_addr ? word_size : form < sizeof(sizes) && sizes[form] ? sizes[form] : FORM_SIZE_VARIES;
}

/* Gives 0 for a value that is no number. An unknown form fails the cursor. */
static inline uint64_t form_read(Cursor *values, uint64_t form, unsigned word_size) {
        uint16_t size = form_size(form, word_size);

        if (size <= sizeof(uint64_t))
                return cursor_unsigned(values, size);
        if (form == DW_FORM_udata || form == DW_FORM_sdata)
                return cursor_varint(values);

        if (form == DW_FORM_string)
                cursor_string(values);
        else if (form == DW_FORM_exprloc || form == DW_FORM_block1)
                cursor_skip(values, form == DW_FORM_block1 ? cursor_unsigned(values, 1) : cursor_varint(values));
        else
                cursor_skip(values, size == FORM_SIZE_VARIES ? UINT64_MAX : size);
        return 0;
}
