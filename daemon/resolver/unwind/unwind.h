/* From a thread's registers and a copy of its stack to the addresses of its frames. */
#pragma once

#include "daemon/resolver/unwind/walk.h"

struct Trace {
        StackAnswer answer;
        size_t n_frames;
        StackFrame frames[STACK_FRAMES_MAX];
        uint64_t stack_pointers[STACK_FRAMES_MAX]; /* of each frame, whose data lies from there to the next one's */
        const RuntimeFile *runtime;                /* of the outermost file with an interpreter; or NULL */
        StackFrame interpreter;                    /* at the start of that function */
        bool in_interpreter[STACK_FRAMES_MAX];
        Process *process;            /* as in AddressSpace */
        Bytes text;                  /* the strings of interpreted frames */
        uint32_t recent_texts[1024]; /* offsets in that, by hash; any may be stale */
        struct {
                uint64_t hash;
                uint32_t line;
        } recent_lines[1024]; /* that a runtime has worked out from a table, by a hash of that and the place in it */
};

/* Adds the current frame, for which there must be room. */
void trace_add(Trace *trace, const Walk *walk, const Rule *rule);

void unwind(const AddressSpace *space, Machine *machine, Trace *trace);
/* One frame if the address is in the data of a file that has code mapped, or else none. */
void locate_variable(const AddressSpace *space, uint64_t address, Trace *trace);
