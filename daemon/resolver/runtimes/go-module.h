/* Go's module data: the structure through which its runtime finds the table of functions. From Go 1.18 on the table
 * holds offsets, and only this says what they count from. A system linker puts C code ahead of Go's in `.text`. */
#pragma once

#include "daemon/resolver/runtimes/go-table.h"

/* Finds the table of a program, library or plugin, stripped or not. Fails if its addresses cannot be known. */
bool go_table_find(GoTable *table, const Image *image);
