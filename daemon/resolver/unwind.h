/* From a thread's registers and a copy of its stack to the addresses of its frames. */
#pragma once

#include "daemon/resolver/binary.h"
#include "daemon/resolver/machine.h"

typedef struct AddressSpace {
        const Region *regions;
        size_t n_regions;
        const Table *binaries; /* FileId → Binary * */
        uint64_t now;          /* for Binary.last_used */
} AddressSpace;

typedef struct Trace {
        StackAnswer answer;
        size_t n_frames;
        StackFrame frames[STACK_FRAMES_MAX];
        uint64_t stack_pointers[STACK_FRAMES_MAX]; /* of each frame, whose data lies from there to the next one's */
        bool is_eval[STACK_FRAMES_MAX];            /* it is in Python's bytecode interpreter */
        uint32_t python_minor;                     /* of a file on the stack */
        StackFrame eval;                           /* at the start of that file's interpreter */
        Bytes text;                                /* the strings of interpreted frames */
} Trace;

void unwind(const AddressSpace *space, Machine *machine, Trace *trace);
/* One frame if the address is in the data of a file that has code mapped, or else none. */
void locate_variable(const AddressSpace *space, uint64_t address, Trace *trace);
