/* The DWARF expressions that call-frame rules may hold, as libdw has decoded them. */
#pragma once

#include <elfutils/libdw.h>

#include "daemon/resolver/unwind/machine.h"

/* Fails on an unknown operation, on memory that was not copied, and after a thousand steps. */
bool expression_evaluate(const Dwarf_Op *ops, size_t n_ops, Machine *machine, uint64_t cfa, uint64_t *ret_value);
