/* What an x86-64 instruction does to the flow of control and to the stack. Capstone is not used here: version 4 lacks
 * much of AVX-512, which is what hand-written loops are made of, and every resolver would have to load it in advance.
 */
#pragma once

#include "daemon/channel/cursor.h"

#define INSTRUCTION_REGISTERS 16
#define NO_REGISTER INSTRUCTION_REGISTERS

typedef enum Operation {
        OPERATION_TRAP, /* or anything that is not understood */
        OPERATION_OTHER,
        OPERATION_SET,   /* reg = base + offset; with no base, to a value that is not followed */
        OPERATION_ADD,   /* reg changes by another register */
        OPERATION_LOAD,  /* reg = the word at base + offset */
        OPERATION_STORE, /* the reverse */
        OPERATION_PUSH,
        OPERATION_POP,
        OPERATION_LEAVE,
        OPERATION_BRANCH,
        OPERATION_JUMP,
        OPERATION_CALL,
        OPERATION_RETURN,
} Operation;

typedef struct Instruction {
        Operation operation;
        uint8_t size;
        uint8_t reg, base;  /* DWARF numbers, or NO_REGISTER */
        bool is_indirect;   /* of a jump or a call; otherwise the target is `offset` from the instruction's end */
        bool through_slot;  /* the indirect target is in a global variable, such as a slot of the GOT */
        bool through_table; /* or in an array at a fixed address */
        int64_t offset;
} Instruction;

Instruction instruction_decode(Cursor code);
