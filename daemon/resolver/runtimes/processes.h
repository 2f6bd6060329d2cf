/* The processes that map a runtime. One is added when a stack of it first goes through the runtime's file or through
 * generated code, and is freed at its exec or exit, or to make room. */
#pragma once

#include "daemon/resolver/runtimes/memory.h"
#include "daemon/resolver/unwind/unwind.h"

typedef struct Processes {
        Table by_id; /* as in StackCommand → Attachment * */
        size_t size_bytes;
        uint64_t swept_ns;
        MemorySource source;
} Processes;

void processes_init(Processes *processes, Channel *commands);
void processes_forget(Processes *processes, uint64_t id);
void processes_forget_file(Processes *processes, FileId file);

/* As unwind(), with the help of the process's runtime, if it has one. */
void processes_unwind(Processes *processes, const StackCommand *sample, const AddressSpace *space,
                      const Machine *machine, Trace *trace);
