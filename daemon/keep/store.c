#include "daemon/keep/store.h"

#include "proto/base/memory.h"

/* A stored process is its numbers, where each of its texts starts, and then the texts. */
#define PROCESS_NUMBERS_BYTES offsetof(StoredProcess, name)
#define PROCESS_USUAL_BYTES KIB

_Static_assert(PROCESS_NUMBERS_BYTES + PROCESS_TEXTS * sizeof(char *) == sizeof(StoredProcess), "each text must count");

void store_deinit(Store *store) {
        kernel_names_deinit(&store->kernel);
        table_deinit(&store->usage);
        for (ItemKind kind = 0; kind < ITEM_KINDS; kind++) {
                pool_deinit(&store->items[kind]);
                array_deinit(&store->payers[kind]);
        }
}

void store_charge(Store *store, uint32_t uid, ssize_t size_bytes, ssize_t n_entries) {
        MemoryUsage *usage = table_put(&store->usage, &uid);

        store->size_bytes += (size_t) size_bytes;
        usage->size_bytes += (size_t) size_bytes;
        usage->n_entries += (size_t) n_entries;
        if (usage->size_bytes == 0)
                table_remove(&store->usage, &uid);
}

static void item_charge(Store *store, ItemKind kind, uint32_t id, size_t pool_bytes_before) {
        store_charge(store, store->payers[kind].items[id],
                     (ssize_t) (store->items[kind].size_bytes - pool_bytes_before), 0);
}

/* Takes or drops the references that an item holds. */
static void item_hold_parts(Store *store, ItemKind kind, uint32_t id, bool hold) {
        const void *item = pool_get(&store->items[kind], id);
        size_t size = pool_size(&store->items[kind], id);

        if (kind == ITEM_KERNEL_STACK)
                for (size_t i = 0; i < size / sizeof(KernelFrame); i++)
                        (hold ? pool_ref : pool_unref)(&store->kernel.symbols, ((const KernelFrame *) item)[i].symbol);
        else if (kind == ITEM_USER_STACK)
                for (size_t i = 0; i < size / sizeof(PlaceId); i++)
                        (hold ? place_ref : place_unref)(store->resolver, ((const PlaceId *) item)[i]);
        else {
                ProcessRef process = kind == ITEM_THREAD ? stored_thread(store->items, id)->process
                                                         : stored_process(store->items, id).parent;

                if (hold)
                        pool_ref(&store->items[ITEM_PROCESS], process);
                else
                        store_unref_item(store, ITEM_PROCESS, process);
        }
}

static uint32_t item_add(Store *store, ItemKind kind, uint32_t uid, const void *bytes, size_t size) {
        size_t before = store->items[kind].size_bytes;
        uint32_t id = pool_add(&store->items[kind], bytes, size);

        if (store->items[kind].size_bytes != before) {
                *array_reach(&store->payers[kind], id) = uid;
                item_charge(store, kind, id, before);
                item_hold_parts(store, kind, id, true);
        }
        return id;
}

void store_unref_item(Store *store, ItemKind kind, uint32_t id) {
        if (pool_refs(&store->items[kind], id) != 1)
                return pool_unref(&store->items[kind], id);
        item_hold_parts(store, kind, id, false);

        size_t before = store->items[kind].size_bytes;
        pool_unref(&store->items[kind], id);
        item_charge(store, kind, id, before);
}

StoredProcess stored_process(const Pool items[ITEM_KINDS], ProcessRef id) {
        const char *item = pool_get(&items[ITEM_PROCESS], id);
        const uint32_t *starts = (const void *) (item + PROCESS_NUMBERS_BYTES);
        StoredProcess process;

        memcpy(&process, item, PROCESS_NUMBERS_BYTES);
        for (size_t i = 0; i < PROCESS_TEXTS; i++)
                process.texts[i] = item + starts[i];
        return process;
}

static Bytes process_encode(const void *numbers, const StoredProcess *process) {
        uint32_t starts[PROCESS_TEXTS];
        Bytes item = {};

        array_reserve(&item, PROCESS_USUAL_BYTES);
        item.n = PROCESS_NUMBERS_BYTES + sizeof(starts);
        for (size_t i = 0; i < PROCESS_TEXTS; i++) {
                starts[i] = (uint32_t) item.n;
                array_append(&item, process->texts[i] ?: "", strlen(process->texts[i] ?: "") + 1);
        }
        memcpy(mempcpy(item.items, numbers, PROCESS_NUMBERS_BYTES), starts, sizeof(starts));
        return item;
}

ProcessRef store_add_process(Store *store, StoredProcess process) {
        /* A program that forks and exits for ever would otherwise keep all its generations. */
        while (stored_process(store->items, process.parent).n_ancestors + 1 >= PROFILE_ANCESTORS_MAX)
                process.parent = stored_process(store->items, process.parent).parent;
        process.n_ancestors = process.parent ? stored_process(store->items, process.parent).n_ancestors + 1 : 0;

        _cleanup_(array_cleanup) Bytes item = process_encode(&process, &process);
        return item_add(store, ITEM_PROCESS, process.uid, item.items, item.n);
}

StoredProcess store_rename_process(Store *store, ProcessRef id, StoredProcess process) {
        Pool *pool = &store->items[ITEM_PROCESS];
        _cleanup_(array_cleanup) Bytes item = process_encode(pool_get(pool, id), &process);
        size_t before = pool->size_bytes;

        memcpy(item.items + offsetof(StoredProcess, end_ns), &process.end_ns, sizeof(process.end_ns));
        pool_replace(pool, id, item.items, item.n);
        item_charge(store, ITEM_PROCESS, id, before);
        return stored_process(store->items, id);
}

ThreadRef store_add_titled_thread(Store *store, ProcessRef process, uint32_t tid, const char *comm, const char *title) {
        StoredThread thread = { process, tid };
        char item[sizeof(thread) + RECORD_TITLE_MAX_BYTES];
        size_t title_bytes = strnlen(title, RECORD_TITLE_MAX_BYTES);

        memcpy(thread.comm, comm, strnlen(comm, sizeof(thread.comm) - 1));
        memcpy(mempcpy(item, &thread, sizeof(thread)), title, title_bytes);
        return item_add(store, ITEM_THREAD, store->payers[ITEM_PROCESS].items[process], item,
                        sizeof(thread) + title_bytes);
}

StackRef store_add_kernel_stack(Store *store, uint32_t uid, const __u64 *addresses, size_t n) {
        KernelFrame frames[RECORD_KERNEL_FRAMES_MAX];

        n = MIN(n, ELEMENTSOF(frames));
        kernel_names_resolve(&store->kernel, addresses, n, frames);
        return item_add(store, ITEM_KERNEL_STACK, uid, frames, n * sizeof(*frames));
}

StackRef store_add_user_stack(Store *store, uint32_t uid, const PlaceId *places, size_t n) {
        return item_add(store, ITEM_USER_STACK, uid, places, n * sizeof(*places));
}

void store_ref(Store *store, ThreadStack stack) {
        pool_ref(&store->items[ITEM_THREAD], stack.thread);
        pool_ref(&store->items[ITEM_KERNEL_STACK], stack.kernel_stack);
        pool_ref(&store->items[ITEM_USER_STACK], stack.user_stack);
}

void store_unref(Store *store, ThreadStack stack) {
        store_unref_item(store, ITEM_THREAD, stack.thread);
        store_unref_item(store, ITEM_KERNEL_STACK, stack.kernel_stack);
        store_unref_item(store, ITEM_USER_STACK, stack.user_stack);
}
