/* A function's instructions, and the two sources that fill them in: its machine code and its file's line table. */
#pragma once

#include "client/analysis/annotate/binary.h"
#include "client/analysis/cost.h"

#define INSTRUCTION_MAX_BYTES 15

typedef struct Instruction {
        uint64_t address;    /* as linked; in the kernel, from the function's start */
        uint32_t text, file; /* in a pool of strings; 0 if they are not known */
        uint32_t line;
        bool is_target; /* of a jump within the function */
        Cost cost;

        /* For a call: the samples below it, and the function that has the most of them. */
        uint64_t called_samples, callee_samples;
        uint32_t callee;
} Instruction;

typedef ARRAY(Instruction) Instructions;

/* Adds at least one, by Capstone. On x86 the text is in AT&T's syntax, as in perf and objdump. `machine` is ELF's. */
int instructions_disassemble(Instructions *instructions, Pool *strings, uint16_t machine, const Bytes *code,
                             uint64_t address, Error *error);
/* A profile has no lines for the instructions that were never sampled. The file may be anyone's, so its DWARF is read
 * in a child that has a time limit and never has root's rights. Without a line table, the instructions stay as they
 * are. */
void instructions_add_lines(Instructions *instructions, Pool *strings, const Binary *binary);
