/* From a thread's registers and a copy of its stack to the addresses of its frames. */
#pragma once

#include "daemon/resolver/binary.h"
#include "daemon/resolver/unwind/machine.h"

typedef struct AddressSpace {
        const Region *regions;
        size_t n_regions;
        const Table *binaries; /* FileId → Binary * */
} AddressSpace;

struct Walk {
        const AddressSpace *space;
        Machine *machine;
        const Region *region; /* of the current frame */
        Binary *binary;
        bool exact;            /* the frame was interrupted, and did not call */
        bool by_frame_pointer; /* how it was reached */
};

struct Trace {
        StackAnswer answer;
        size_t n_frames;
        StackFrame frames[STACK_FRAMES_MAX];
        uint64_t stack_pointers[STACK_FRAMES_MAX]; /* of each frame, whose data lies from there to the next one's */
        const RuntimeFile *runtime;                /* of the outermost file with an interpreter; or NULL */
        StackFrame interpreter;                    /* at the start of that function */
        bool in_interpreter[STACK_FRAMES_MAX];
        Bytes text; /* the strings of interpreted frames */
};

/* These move to the caller's frame, or return false and leave the registers alone. */
bool walk_apply(Walk *walk, const Rule *rule);
bool walk_follow_frame_pointer(Walk *walk);

void unwind(const AddressSpace *space, Machine *machine, Trace *trace);
/* One frame if the address is in the data of a file that has code mapped, or else none. */
void locate_variable(const AddressSpace *space, uint64_t address, Trace *trace);
