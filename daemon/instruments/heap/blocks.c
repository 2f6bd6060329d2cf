#include "daemon/instruments/heap/blocks.h"

#include "proto/base/clock.h"
#include "proto/base/search.h"

typedef struct Block {
        uint64_t address, size_bytes, time_ns;
        ThreadStack stack;
        HeapAmount amount;
        uint32_t uid; /* who is charged */
} Block;

typedef struct ProcessBlocks {
        Table allocations;     /* by address */
        ARRAY(Block) mappings; /* in order, as any part of one can be unmapped */
} ProcessBlocks;

static void tally_add(Blocks *blocks, Table *tally, const Block *block) {
        HeapAmount *sum = table_get(tally, &block->stack);

        if (!sum && tally->n >= BLOCKS_STACKS_MAX) {
                blocks->n_lost[LOSS_MEMORY] += block->amount.n_samples;
                return;
        }
        if (!sum) {
                sum = table_put(tally, &block->stack);
                store_ref(&blocks->timelines->store, block->stack);
        }
        sum->bytes += block->amount.bytes;
        sum->n_samples += block->amount.n_samples;
        sum->interval_bytes = MAX(sum->interval_bytes, block->amount.interval_bytes);
}

static void tally_clear(Blocks *blocks, Table *tally) {
        TABLE_FOREACH(HeapAmount, sum, tally)
                store_unref(&blocks->timelines->store, *(const ThreadStack *) table_key(tally, sum));
        table_deinit(tally);
}

static void tally_write(const Table *tally, Timeline *timeline, HeapEvent event, uint64_t time_ns) {
        TABLE_FOREACH(HeapAmount, sum, tally)
                timeline_add(timeline, event,
                             &(Observation){ time_ns, .cpu = ENTRY_NO_CPU,
                                             .stack = *(const ThreadStack *) table_key(tally, sum) },
                             sum);
}

static void tally_add_process(Blocks *blocks, Table *tally, const ProcessBlocks *process) {
        TABLE_FOREACH(Block, block, &process->allocations)
                tally_add(blocks, tally, block);
        ARRAY_FOREACH(block, &process->mappings)
                tally_add(blocks, tally, block);
}

static Block block_hold(Blocks *blocks, Block block) {
        store_ref(&blocks->timelines->store, block.stack);
        store_charge(&blocks->timelines->store, block.uid, sizeof(Block), 0);
        blocks->n_blocks++;
        return block;
}

static void block_release(Blocks *blocks, const Block *block) {
        store_unref(&blocks->timelines->store, block->stack);
        store_charge(&blocks->timelines->store, block->uid, -(ssize_t) sizeof(Block), 0);
        blocks->n_blocks--;
}

static void process_deinit(Blocks *blocks, ProcessBlocks *process) {
        TABLE_FOREACH(Block, block, &process->allocations)
                block_release(blocks, block);
        ARRAY_FOREACH(block, &process->mappings)
                block_release(blocks, block);
        table_deinit(&process->allocations);
        array_deinit(&process->mappings);
}

/* Records of different threads come only roughly in order, so a block that is newer than its end stays. */
static void process_free(Blocks *blocks, ProcessBlocks *process, uint64_t address, uint64_t time_ns) {
        const Block *block = table_get(&process->allocations, &address);

        if (block && block->time_ns <= time_ns) {
                block_release(blocks, block);
                table_remove(&process->allocations, &address);
        }
}

static size_t mapping_position(const ProcessBlocks *process, uint64_t address) {
        const Block *mappings = process->mappings.items;

        return COUNT_WHILE(i, process->mappings.n, mappings[i].address + mappings[i].size_bytes <= address);
}

static void process_add_mapping(Blocks *blocks, ProcessBlocks *process, Block block, uint64_t start, uint64_t end) {
        if (start >= end)
                return;
        if (process->mappings.n >= BLOCKS_MAPPINGS_MAX) {
                blocks->n_lost[LOSS_MEMORY]++;
                return;
        }
        block.amount.bytes = (uint64_t) ((unsigned __int128) block.amount.bytes * (end - start) / block.size_bytes);
        block.address = start;
        block.size_bytes = end - start;
        array_insert(&process->mappings, mapping_position(process, start), block_hold(blocks, block));
}

static void process_unmap(Blocks *blocks, ProcessBlocks *process, uint64_t start, uint64_t size, uint64_t time_ns) {
        uint64_t end = (start + size + (uint64_t) getpagesize() - 1) & -(uint64_t) getpagesize();

        for (size_t i; start < end && (i = mapping_position(process, start)) < process->mappings.n;) {
                Block old = process->mappings.items[i];

                if (old.address >= end)
                        break;
                if (old.time_ns <= time_ns) {
                        array_remove(&process->mappings, i, 1);
                        process_add_mapping(blocks, process, old, old.address, start);
                        process_add_mapping(blocks, process, old, end, old.address + old.size_bytes);
                        block_release(blocks, &old);
                }
                start = old.address + old.size_bytes;
        }
}

static void process_exit(Blocks *blocks, const ProcessBlocks *process, uint32_t pid) {
        tally_add_process(blocks, &blocks->left, process);
        TABLE_FOREACH(Block, block, &process->allocations)
                blocks->on_orphaned(blocks->userdata, pid, block->address);
}

/* What a process holds when it ends was never freed. What it holds at an exec is no longer the program's. */
static void blocks_apply_until(Blocks *blocks, uint64_t time_ns) {
        while (queue_length(&blocks->changes) > 0 && queue_first(&blocks->changes)->note.header.time_ns <= time_ns) {
                struct record_heap record = queue_pop(&blocks->changes);
                ProcessBlocks *process = table_get(&blocks->processes, &record.pid);

                if (process && record.change == HEAP_FREE)
                        process_free(blocks, process, record.address, record.note.header.time_ns);
                else if (process && record.change == HEAP_UNMAP)
                        process_unmap(blocks, process, record.address, record.size_bytes, record.note.header.time_ns);
                else if (process) {
                        if (record.change == HEAP_EXIT)
                                process_exit(blocks, process, record.pid);
                        process_deinit(blocks, process);
                        table_remove(&blocks->processes, &record.pid);
                }
        }
}

void blocks_init(Blocks *blocks, Timelines *timelines, BlockOrphaned *on_orphaned, void *userdata) {
        *blocks = (Blocks){
                .timelines = timelines,
                .on_orphaned = on_orphaned,
                .userdata = userdata,
                .awaited = TABLE_INIT(uint64_t, struct record_heap),
                .processes = TABLE_INIT(uint32_t, ProcessBlocks),
                .allocated = TABLE_INIT(ThreadStack, HeapAmount),
                .left = TABLE_INIT(ThreadStack, HeapAmount),
        };
}

void blocks_deinit(Blocks *blocks) {
        TABLE_FOREACH(ProcessBlocks, process, &blocks->processes)
                process_deinit(blocks, process);
        table_deinit(&blocks->processes);
        table_deinit(&blocks->awaited);
        array_deinit(&blocks->changes);
        tally_clear(blocks, &blocks->allocated);
        tally_clear(blocks, &blocks->left);
}

void blocks_add_record(Blocks *blocks, const struct record_heap *record) {
        if (blocks->awaited.n + queue_length(&blocks->changes) >= BLOCKS_WAITING_MAX)
                blocks->n_lost[LOSS_MEMORY]++;
        else if (record->change == HEAP_ALLOCATE || record->change == HEAP_MAP)
                *(struct record_heap *) table_put(&blocks->awaited, &record->id) = *record;
        else
                array_push(&blocks->changes, *record);
}

/* Returns a reference. */
static StackRef stack_without(Store *store, uint32_t uid, StackRef stack, size_t n_innermost) {
        const PlaceId *places = pool_get(&store->items[ITEM_USER_STACK], stack);
        size_t n = pool_size(&store->items[ITEM_USER_STACK], stack) / sizeof(*places);

        n_innermost = n > n_innermost ? n_innermost : 0;
        return store_add_user_stack(store, uid, places + n_innermost, n - n_innermost);
}

static void blocks_keep(Blocks *blocks, const struct record_heap *record, Block block) {
        ProcessBlocks *process = table_put(&blocks->processes, &record->pid);

        if (!process->allocations.key_size)
                process->allocations = TABLE_INIT(uint64_t, Block);
        if (record->change == HEAP_MAP) {
                process_unmap(blocks, process, block.address, block.size_bytes, UINT64_MAX);
                process_add_mapping(blocks, process, block, block.address, block.address + block.size_bytes);
        } else {
                process_free(blocks, process, block.address, UINT64_MAX);
                *(Block *) table_put(&process->allocations, &block.address) = block_hold(blocks, block);
        }
}

void blocks_add_stack(Blocks *blocks, const Observation *observation) {
        const struct record_heap *awaited = table_get(&blocks->awaited, &observation->value);

        if (!awaited)
                return;

        struct record_heap record = *awaited;
        Block block = { record.address,
                        record.size_bytes,
                        record.note.header.time_ns,
                        observation->stack,
                        { MAX(record.size_bytes, record.interval_bytes), 1, record.interval_bytes },
                        stored_thread_process(blocks->timelines->store.items, observation->stack.thread).uid };
        table_remove(&blocks->awaited, &observation->value);
        blocks_apply_until(blocks, block.time_ns);
        if (timelines_user_is_full(blocks->timelines, block.uid)) {
                blocks->n_lost[LOSS_MEMORY]++;
                return;
        }

        block.stack.user_stack =
                stack_without(&blocks->timelines->store, block.uid, block.stack.user_stack, record.n_own_frames);
        tally_add(blocks, &blocks->allocated, &block);
        if (blocks->n_blocks < BLOCKS_MAX)
                blocks_keep(blocks, &record, block);
        else
                blocks->n_lost[LOSS_MEMORY]++;
        store_unref(&blocks->timelines->store, (ThreadStack){ .user_stack = block.stack.user_stack });
}

/* A sample that never comes has been counted by the collector. One may still be on its way from the kernel. */
void blocks_settle(Blocks *blocks, uint64_t time_ns) {
        blocks_apply_until(blocks, time_ns);
        TABLE_REMOVE_EACH(struct record_heap, record, &blocks->awaited,
                          record->note.header.time_ns + 10 * NS_PER_SEC < time_ns)
                continue;
}

void blocks_write(Blocks *blocks, Timeline *timeline, uint64_t time_ns) {
        Table live = TABLE_INIT(ThreadStack, HeapAmount);

        TABLE_FOREACH(ProcessBlocks, process, &blocks->processes)
                tally_add_process(blocks, &live, process);
        tally_write(&live, timeline, HEAP_EVENT_LIVE, time_ns);
        tally_write(&blocks->left, timeline, HEAP_EVENT_LIVE, time_ns);
        tally_write(&blocks->allocated, timeline, HEAP_EVENT_ALLOCATED, time_ns);
        tally_clear(blocks, &live);
        tally_clear(blocks, &blocks->allocated);
        for (Loss cause = 0; cause < LOSS_MAX; cause++)
                if (blocks->n_lost[cause] > 0)
                        timeline_add_loss(timeline, time_ns,
                                          (LossEntry){ .cpu = ENTRY_NO_CPU,
                                                       .cause = cause,
                                                       .count = EXCHANGE(blocks->n_lost[cause], 0) });
}
