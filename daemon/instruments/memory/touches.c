#include "daemon/instruments/memory/touches.h"

#include "daemon/collect/memory-probes.h"

/* Those of freed pages stay until the next sweep. */
#define TOUCHES_MAX (2 * FOLLOWED_PAGES_MAX)

typedef struct Touch {
        ThreadStack stack;
        uint64_t time_ns;
        uint32_t pid, owner;
        bool is_listed;
} Touch;

typedef struct Holding {
        uint32_t pid;
        uint64_t sure_bytes, doubtful_bytes;
        uint64_t squares; /* of its pages' weights, in MEMORY_COUNT_BYTES */
} Holding;

/* A listed process. After a fork, a page that is mapped once may be the child's alone, and so is in doubt. */
typedef struct Holder {
        const ProcessSize *size;
        uint32_t owner;
        uint64_t forked_ns; /* when its latest living child began that has not called exec */
        uint64_t sure_bytes, doubtful_bytes;
        Holding emitted;
        uint64_t attributed_bytes;
} Holder;

void listing_add_size(Listing *listing, Store *store, const struct record_size *record, ThreadRef thread) {
        const ProcessSize *last = array_last(&listing->sizes);

        if (last && last->record.head.task.pid == record->head.task.pid)
                return;
        store_ref(store, (ThreadStack){ thread });
        array_push(&listing->sizes, (ProcessSize){ *record, thread });
}

void listing_deinit(Listing *listing, Store *store) {
        ARRAY_FOREACH(size, &listing->sizes)
                store_unref(store, (ThreadStack){ size->thread });
        array_deinit(&listing->sizes);
        array_deinit(&listing->pages);
}

void touches_init(Touches *touches, Timelines *timelines) {
        *touches = (Touches){ timelines, TABLE_INIT(uint64_t, Touch) };
}

void touches_deinit(Touches *touches) {
        TABLE_FOREACH(Touch, touch, &touches->by_id)
                store_unref(&touches->timelines->store, touch->stack);
        table_deinit(&touches->by_id);
}

/* Whether the kernel took the page for contents that an earlier one had: whoever touched that is not known. */
static bool replaces_a_page(const Store *store, StackRef kernel_stack) {
        static const char *const words[] = { "swap", "migrat", "collapse" };
        const KernelFrame *frames = pool_get(&store->items[ITEM_KERNEL_STACK], kernel_stack);

        for (size_t i = 0; i < pool_size(&store->items[ITEM_KERNEL_STACK], kernel_stack) / sizeof(*frames); i++)
                for (size_t j = 0; j < ELEMENTSOF(words); j++)
                        if (strstr(kernel_frame_name(&store->kernel.symbols, frames[i]), words[j]))
                                return true;
        return false;
}

bool touches_add(Touches *touches, const Observation *observation) {
        Store *store = &touches->timelines->store;
        ThreadStack stack = observation->stack;
        StoredProcess process = stored_thread_process(store->items, stack.thread);

        if (!stack.user_stack || replaces_a_page(store, EXCHANGE(stack.kernel_stack, 0)))
                return true;
        if (touches->by_id.n >= TOUCHES_MAX || timelines_user_is_full(touches->timelines, process.uid))
                return false;

        Touch *touch = table_put(&touches->by_id, &observation->value);
        store_ref(store, stack);
        store_unref(store, touch->stack);
        *touch = (Touch){ stack, observation->time_ns, process.pid, process.owner };
        return true;
}

void touches_sweep(Touches *touches, const Listing *listing) {
        ARRAY_FOREACH(page, &listing->pages) {
                Touch *touch = table_get(&touches->by_id, &page->touch);

                if (touch)
                        touch->is_listed = true;
        }
        TABLE_REMOVE_EACH(Touch, touch, &touches->by_id, !touch->is_listed && touch->time_ns < listing->time_ns)
                store_unref(&touches->timelines->store, touch->stack);
        TABLE_FOREACH(Touch, touch, &touches->by_id)
                touch->is_listed = false;
}

static void find_holders(const Store *store, const Listing *listing, Table *holders) {
        ARRAY_FOREACH(size, &listing->sizes)
                *(Holder *) table_put(holders, &size->record.head.task.pid) =
                        (Holder){ size, stored_thread_process(store->items, size->thread).owner };
        ARRAY_FOREACH(size, &listing->sizes) {
                Holder *parent = table_get(holders, &size->record.forked_from);

                if (parent)
                        parent->forked_ns = MAX(parent->forked_ns, (uint64_t) size->record.head.task.start_ns);
        }
}

/* A page outlives the program that touched it, if a child shares it. A stack is never shown to a new owner but root. */
static bool holder_has_page(const Holder *holder, const Touch *touch, const struct page_state *page) {
        const struct record_size *record = &holder->size->record;

        return page->n_mappings > 0 && page->exec_id == record->exec_id &&
               touch->time_ns >= record->head.task.start_ns && (holder->owner == touch->owner || holder->owner == 0);
}

/* `bytes` is a part of `estimate_bytes`, which may not come to more than `max_bytes`. */
static uint64_t scale_down(uint64_t bytes, uint64_t estimate_bytes, uint64_t max_bytes) {
        return estimate_bytes <= max_bytes ? bytes
                                           : (uint64_t) ((unsigned __int128) bytes * max_bytes / estimate_bytes);
}

/* It goes to the process as that is now, which may have changed its cgroup or its title since. Running sums are scaled,
 * so that rounding leaves no bytes over. */
static void holding_emit(Store *store, Holder *holder, ThreadStack stack, const Holding *holding, HoldingSink *sink,
                         void *userdata) {
        uint64_t anon_bytes = holder->size->record.bytes[SIZE_OF_ANON];
        uint64_t sum = scale_down(holder->emitted.sure_bytes += holding->sure_bytes, holder->sure_bytes, anon_bytes) +
                       scale_down(holder->emitted.doubtful_bytes += holding->doubtful_bytes, holder->doubtful_bytes,
                                  anon_bytes - MIN(anon_bytes, holder->sure_bytes));
        Estimate estimate = { sum - EXCHANGE(holder->attributed_bytes, sum),
                              holding->squares * MEMORY_COUNT_BYTES / (holding->sure_bytes + holding->doubtful_bytes) };
        const StoredThread *thread = stored_thread(store->items, stack.thread);

        if (estimate.bytes == 0)
                return;
        stack.thread = store_add_thread(store, stored_thread(store->items, holder->size->thread)->process, thread->tid,
                                        thread->comm);
        sink(userdata, stack, estimate);
        store_unref_item(store, ITEM_THREAD, stack.thread);
}

void touches_attribute(const Touches *touches, const Listing *listing, HoldingSink *sink, void *userdata) {
        _cleanup_(table_deinit) Table holders = TABLE_INIT(uint32_t, Holder);
        _cleanup_(table_deinit) Table holdings = TABLE_INIT(ThreadStack, Holding);
        Store *store = &touches->timelines->store;

        find_holders(store, listing, &holders);
        ARRAY_FOREACH(page, &listing->pages) {
                const Touch *touch = table_get(&touches->by_id, &page->touch);
                Holder *holder = touch ? table_get(&holders, &touch->pid) : NULL;

                if (!holder || !holder_has_page(holder, touch, page))
                        continue;

                Holding *holding = table_put(&holdings, &touch->stack);
                bool is_sure = page->n_mappings > 1 || touch->time_ns > holder->forked_ns;
                uint64_t bytes = UINT64_C(1) << page->weight_shift, weight = bytes / MEMORY_COUNT_BYTES;
                holding->pid = touch->pid;
                holding->squares += weight * weight;
                *(is_sure ? &holding->sure_bytes : &holding->doubtful_bytes) += bytes;
                *(is_sure ? &holder->sure_bytes : &holder->doubtful_bytes) += bytes;
        }
        TABLE_FOREACH(Holding, holding, &holdings)
                holding_emit(store, table_get(&holders, &holding->pid),
                             *(const ThreadStack *) table_key(&holdings, holding), holding, sink, userdata);
        TABLE_FOREACH(Holder, holder, &holders)
                sink(userdata, (ThreadStack){ holder->size->thread },
                     (Estimate){ holder->size->record.bytes[SIZE_OF_ANON] - holder->attributed_bytes });
}
