/* CPython's three formats of line table. */
#pragma once

#include "daemon/channel/cursor.h"

/* The line of the instruction at this byte of a code object; 0 if it has none, or lies past what was copied. */
uint32_t python_line(uint32_t minor, Cursor table, uint32_t first_line, uint32_t instruction);
