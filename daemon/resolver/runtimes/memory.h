/* A cache of one process's memory, which the daemon reads in blocks. A block serves the samples taken before it was
 * read. Samples come in rounds, and most of what one round has needed the next will, so that is asked for in batches.
 */
#pragma once

#include "daemon/channel/channel.h"
#include "daemon/channel/cursor.h"
#include "daemon/channel/memory.h"
#include "daemon/channel/messages.h"
#include "proto/base/table.h"

/* The way to the daemon. */
typedef struct MemorySource MemorySource;
struct MemorySource {
        /* These fill in the tokens, and wait for `answer`. */
        void (*claim)(MemorySource *source, MemoryClaim *claim);
        void (*read)(MemorySource *source, MemoryRequest *request);
        Channel *commands;
        uint64_t token;
        MemoryAnswer answer;
};

typedef struct Memory {
        MemorySource *source;
        MemoryClaim claim;
        MemoryRequest request;
        bool is_claimed;
        bool is_reused; /* else, once the process has gone, a block that was read just before a sample serves it too */
        MemoryOutcome outcome; /* of the last request in this round */

        uint64_t sample_ns, round_ns;
        int n_reads;              /* of late */
        int n_requests;           /* for this sample */
        Table blocks;             /* an address → Block */
        ARRAY(uint64_t) expected; /* the addresses of blocks to read along with the next that is missing */
        enum {
                NOT_GATHERING,
                GATHERING,
                GATHERING_MISSED
        } gathering; /* see process.h */
} Memory;

void memory_source_init(MemorySource *source, Channel *commands);

void memory_init(Memory *memory, MemorySource *source, const StackCommand *sample, MemoryClaim claim);
/* Empties the cache; it can be used again. */
void memory_deinit(Memory *memory);
size_t memory_size_bytes(const Memory *memory);

void memory_begin_sample(Memory *memory, uint64_t sample_ns);
bool memory_fetch_expected(Memory *memory);
void memory_expire(Memory *memory, uint64_t address);
/* From the address to the end of its block, or further if much is wanted. It holds until the next call. */
Cursor memory_at(Memory *memory, uint64_t address, size_t wanted_bytes);
