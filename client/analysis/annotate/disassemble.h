/* Machine code as text, by Capstone. On x86 it is in AT&T's syntax, as in perf and objdump. */
#pragma once

#include "client/analysis/annotate/annotation.h"

#define INSTRUCTION_MAX_BYTES 15

/* Fills the annotation's instructions, which are empty, with at least one. `machine` is ELF's. */
int disassemble(Annotation *annotation, uint16_t machine, const Bytes *code, uint64_t address, Error *error);
