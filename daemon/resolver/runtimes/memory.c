#include "daemon/resolver/runtimes/memory.h"

#include <sys/socket.h>

#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define BLOCKS_MAX 2048
/* Crafted memory can make every sample as costly as these allow. */
#define READS_PER_SAMPLE 64000
#define READS_BURST 512000
#define REQUESTS_PER_SAMPLE_MAX 4096
#define RUN_MIN_BYTES (8 * KIB)
/* What was read this long before a sample is as near to it as what is read in the round after. */
#define STALE_MAX_NS (250 * NS_PER_MSEC)

typedef struct Block {
        uint64_t read_ns;
        uint8_t *bytes; /* NULL if it cannot be read */
        uint8_t uses;   /* a bit for each of the last rounds that has needed it; the lowest is this one's */
        bool is_expected;
} Block;

/* An answer with another token was for an earlier resolver. */
static void source_wait(MemorySource *source) {
        ssize_t size;

        do
                size = recv(CHILD_FD_MEMORY, &source->answer, sizeof(source->answer), 0);
        while (size < 0 ? errno == EINTR : size > 0 && source->answer.token != source->token);
        if (size <= 0)
                source->answer.outcome = MEMORY_REFUSED;
}

static void source_claim(MemorySource *source, MemoryClaim *claim) {
        claim->token = ++source->token;
        channel_put(source->commands, COMMAND_CLAIM_MEMORY, claim, sizeof(*claim), NULL, 0);
        source->answer.outcome = MEMORY_REFUSED;
        if (channel_write(source->commands) >= 0)
                source_wait(source);
}

static void source_read(MemorySource *source, MemoryRequest *request) {
        request->token = ++source->token;
        source->answer.outcome = MEMORY_REFUSED;
        if (send(CHILD_FD_MEMORY, request, offsetof(MemoryRequest, blocks[request->n_blocks]), MSG_NOSIGNAL) > 0)
                source_wait(source);
}

void memory_source_init(MemorySource *source, Channel *commands) {
        source->claim = source_claim;
        source->read = source_read;
        source->commands = commands;
        source->token = clock_now_ns(CLOCK_BOOTTIME);
}

void memory_init(Memory *memory, MemorySource *source, const StackCommand *sample, MemoryClaim claim) {
        *memory = (Memory){
                .source = source,
                .claim = claim,
                .request = { .process = sample->process, .owner = sample->owner },
                .blocks = TABLE_INIT(uint64_t, Block),
        };
}

void memory_deinit(Memory *memory) {
        TABLE_FOREACH(Block, block, &memory->blocks)
                free(block->bytes);
        table_deinit(&memory->blocks);
        array_deinit(&memory->expected);
}

size_t memory_size_bytes(const Memory *memory) {
        return memory->blocks.n * (MEMORY_BLOCK_BYTES + 4 * sizeof(Block));
}

static int address_compare_falling(const void *a, const void *b) {
        return COMPARE(*(const uint64_t *) b, *(const uint64_t *) a);
}

/* A block is expected if two of the last three rounds have needed it: fetching it in vain costs a fraction of a miss.
 */
static void memory_begin_round(Memory *memory) {
        memory->round_ns = clock_now_ns(CLOCK_BOOTTIME);
        memory->outcome = MEMORY_GRANTED;
        memory->expected.n = 0;
        TABLE_REMOVE_EACH(Block, block, &memory->blocks,
                          !block->uses && block->read_ns + STALE_MAX_NS < memory->sample_ns)
                free(block->bytes);
        TABLE_FOREACH(Block, block, &memory->blocks) {
                if ((block->is_expected = block->bytes && __builtin_popcount(block->uses) >= 2))
                        array_push(&memory->expected, *(const uint64_t *) table_key(&memory->blocks, block));
                block->uses = block->uses << 1 & 7;
        }
        array_sort(&memory->expected, address_compare_falling);
}

void memory_begin_sample(Memory *memory, uint64_t sample_ns) {
        memory->sample_ns = sample_ns;
        memory->n_reads = MAX(MIN(memory->n_reads, READS_BURST) - READS_PER_SAMPLE, 0);
        memory->n_requests = 0;
        if (sample_ns > memory->round_ns || !memory->round_ns)
                memory_begin_round(memory);
}

static void memory_store(Memory *memory, uint64_t address, const uint8_t *bytes) {
        Block *block = table_put(&memory->blocks, &address);

        block->read_ns = memory->round_ns;
        block->is_expected = false;
        if (bytes)
                block->bytes =
                        memcpy(block->bytes ?: memory_resize(NULL, MEMORY_BLOCK_BYTES, 1), bytes, MEMORY_BLOCK_BYTES);
        else
                free(TAKE_PTR(block->bytes));
}

/* The process is claimed at the first. After a refusal, the rest of the round asks for nothing. */
static bool memory_request(Memory *memory) {
        MemorySource *source = memory->source;

        if (memory->outcome != MEMORY_GRANTED || ++memory->n_requests > REQUESTS_PER_SAMPLE_MAX)
                return false;
        if (!memory->is_claimed) {
                source->claim(source, &memory->claim);
                memory->is_claimed = source->answer.outcome == MEMORY_GRANTED;
        }
        if (memory->is_claimed)
                source->read(source, &memory->request);
        memory->outcome = (MemoryOutcome) source->answer.outcome;
        return memory->outcome == MEMORY_GRANTED;
}

/* The blocks from `start` to `end`, and as many of those that are expected as there is room for. */
static bool memory_fetch(Memory *memory, uint64_t start, uint64_t end) {
        const MemoryAnswer *answer = &memory->source->answer;
        MemoryRequest *request = &memory->request;

        for (request->n_blocks = 0; start < end; start += MEMORY_BLOCK_BYTES)
                request->blocks[request->n_blocks++] = start;
        while (request->n_blocks < MEMORY_BATCH_BLOCKS && memory->expected.n > 0)
                request->blocks[request->n_blocks++] = memory->expected.items[--memory->expected.n];
        if (!memory_request(memory))
                return false;

        if (memory->blocks.n >= BLOCKS_MAX)
                memory_deinit(memory);
        for (size_t i = 0; i < request->n_blocks; i++)
                memory_store(memory, request->blocks[i], answer->readable >> i & 1 ? answer->blocks[i] : NULL);
        return true;
}

bool memory_fetch_expected(Memory *memory) {
        array_sort(&memory->expected, address_compare_falling);
        while (memory->expected.n > 0)
                if (!memory_fetch(memory, 0, 0))
                        return false;
        return true;
}

static void memory_gather(Memory *memory, uint64_t start, uint64_t end) {
        for (; start < end && memory->blocks.n < BLOCKS_MAX; start += MEMORY_BLOCK_BYTES) {
                Block *block = table_put(&memory->blocks, &start);

                if (block->read_ns < memory->sample_ns && !EXCHANGE(block->is_expected, true))
                        array_push(&memory->expected, start);
                memory->gathering = GATHERING_MISSED;
        }
}

/* A long run is read once, so it would only push the rest out of the cache. */
static Cursor memory_fetch_run(Memory *memory, uint64_t start, size_t size) {
        const MemoryAnswer *answer = &memory->source->answer;
        MemoryRequest *request = &memory->request;
        size_t n_readable = 0;

        for (request->n_blocks = 0; request->n_blocks < MEMORY_BATCH_BLOCKS; request->n_blocks++) {
                size_t offset = (size_t) request->n_blocks * MEMORY_BLOCK_BYTES;

                if (offset >= size)
                        break;
                request->blocks[request->n_blocks] = start + offset;
        }
        if (!memory_request(memory))
                return CURSOR_FAILED;

        while (n_readable < request->n_blocks && answer->readable >> n_readable & 1)
                n_readable++;
        return n_readable > 0 ? cursor_make(answer->blocks, n_readable * MEMORY_BLOCK_BYTES) : CURSOR_FAILED;
}

static Block *memory_find(const Memory *memory, uint64_t address) {
        Block *block = table_get(&memory->blocks, &address);
        uint64_t grace_ns = memory->outcome == MEMORY_GONE && !memory->is_reused ? STALE_MAX_NS : 0;

        return block && block->read_ns && block->read_ns + grace_ns >= memory->sample_ns ? block : NULL;
}

void memory_expire(Memory *memory, uint64_t address) {
        Block *block = memory_find(memory, address - address % MEMORY_BLOCK_BYTES);

        if (block && memory->outcome == MEMORY_GRANTED)
                block->read_ns = 0;
}

Cursor memory_at(Memory *memory, uint64_t address, size_t wanted_bytes) {
        uint64_t offset = address % MEMORY_BLOCK_BYTES, start = address - offset;

        if (++memory->n_reads > READS_BURST || start < 4 * KIB || start > INT64_MAX)
                return CURSOR_FAILED;

        Block *block = memory_find(memory, start);
        if (!block && memory->gathering) {
                memory_gather(memory, start, wanted_bytes < RUN_MIN_BYTES ? address + wanted_bytes : 0);
                return CURSOR_FAILED;
        }
        if (!block && wanted_bytes >= RUN_MIN_BYTES)
                return cursor_at(memory_fetch_run(memory, start, offset + wanted_bytes), offset);
        if (!block) {
                memory_fetch(memory, start, address + MAX(wanted_bytes, (size_t) 1));
                block = memory_find(memory, start);
        }
        if (!block)
                return CURSOR_FAILED;

        block->uses |= !memory->gathering;
        return block->bytes ? cursor_make(block->bytes + offset, MEMORY_BLOCK_BYTES - offset) : CURSOR_FAILED;
}
