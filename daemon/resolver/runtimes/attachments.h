/* The processes that map a runtime. One is added when a stack of it first goes through the runtime's file or through
 * generated code, and is freed at its exec or exit, or to make room. */
#pragma once

#include "daemon/resolver/runtimes/memory.h"
#include "daemon/resolver/unwind/unwind.h"

typedef struct Attachments {
        Table by_id; /* as in StackCommand → Attachment * */
        size_t size_bytes;
        uint64_t swept_ns;
        MemorySource source;
} Attachments;

void attachments_init(Attachments *attachments, Channel *commands);
void attachments_forget(Attachments *attachments, uint64_t id);
void attachments_forget_file(Attachments *attachments, FileId file);

/* As unwind(), with the help of the process's runtime, if it has one. */
void attachments_unwind(Attachments *attachments, const StackCommand *sample, const AddressSpace *space,
                        const Machine *machine, Trace *trace);
