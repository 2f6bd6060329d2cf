/* How the resolver has a process's memory read. It claims a process over the channel of commands, where the daemon
 * knows which sample is at hand; then it asks for blocks over CHILD_FD_MEMORY. A MemoryAnswer comes there for both. */
#pragma once

#include <stdint.h>

#define MEMORY_BLOCK_BYTES 2048
#define MEMORY_BATCH_BLOCKS 32

/* That the process of the stack being unwound maps a runtime. */
typedef struct MemoryClaim {
        uint64_t token;
        uint64_t signature; /* where it has the name that bpf/runtimes/signatures.h gives for the runtime */
        uint32_t runtime;
        uint32_t unused;
} MemoryClaim;

/* Sent without the unused end of `blocks`. */
typedef struct MemoryRequest {
        uint64_t token;
        uint64_t process; /* as in StackCommand */
        uint32_t owner;   /* likewise */
        uint32_t n_blocks;
        uint64_t blocks[MEMORY_BATCH_BLOCKS]; /* their addresses */
} MemoryRequest;

typedef enum MemoryOutcome {
        MEMORY_REFUSED, /* for now: by a limit, or because a read hangs */
        MEMORY_GONE,    /* the process has exited, called exec or changed its owner */
        MEMORY_GRANTED,
} MemoryOutcome;

/* Likewise. */
typedef struct MemoryAnswer {
        uint64_t token;
        uint64_t outcome;
        uint64_t readable; /* a bit for each block */
        uint8_t blocks[MEMORY_BATCH_BLOCKS][MEMORY_BLOCK_BYTES];
} MemoryAnswer;
