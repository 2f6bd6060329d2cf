#include "daemon/instruments/waits/sites.h"

#include <inttypes.h>
#include <linux/futex.h>

#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

/* Of the tracing, the wake-up, and the function that called for it. */
#define WAKING_FRAMES_MAX 10

typedef struct Site {
        ThreadStack stack;
        uint64_t used_ns;
} Site;

typedef struct KnownObject {
        Object object;
        uint64_t used_ns;
} KnownObject;

typedef struct LastWait {
        uint64_t site, time_ns;
        bool is_waiting;
} LastWait;

void sites_init(Sites *sites, Processes *processes) {
        *sites = (Sites){ processes, TABLE_INIT(uint64_t, Site), TABLE_INIT(struct wait_inner_id, LastWait),
                          TABLE_INIT(uint64_t, KnownObject) };
}

void sites_deinit(Sites *sites) {
        sites_forget(sites, UINT64_MAX);
        table_deinit(&sites->by_key);
        table_deinit(&sites->by_inner);
        table_deinit(&sites->objects);
}

void sites_put(Sites *sites, uint64_t key, ThreadStack stack, uint64_t now_ns) {
        Site *site = sites->by_key.n < SITES_MAX ? table_put(&sites->by_key, &key) : table_get(&sites->by_key, &key);

        if (!site)
                return;
        store_ref(&sites->processes->timelines->store, stack);
        store_unref(&sites->processes->timelines->store, site->stack);
        *site = (Site){ stack, now_ns };
}

ThreadStack sites_get(const Sites *sites, uint64_t key) {
        const Site *site = table_get(&sites->by_key, &key);

        return site ? site->stack : (ThreadStack){};
}

void sites_put_object(Sites *sites, const struct record_object *record) {
        if (sites->objects.n < OBJECTS_MAX || table_get(&sites->objects, &record->key))
                *(KnownObject *) table_put(&sites->objects, &record->key) =
                        (KnownObject){ object_from_record(record), record->note.header.time_ns };
}

Object sites_get_object(const Sites *sites, uint64_t key) {
        const KnownObject *known = key ? table_get(&sites->objects, &key) : NULL;

        return known ? known->object : (Object){};
}

bool sites_is_timer(const Sites *sites, uint64_t key) {
        const Store *store = &sites->processes->timelines->store;
        const Pool *stacks = &store->items[ITEM_KERNEL_STACK];
        StackRef stack = sites_get(sites, key).kernel_stack;
        const KernelFrame *frames = pool_get(stacks, stack);

        for (size_t i = 0; i < MIN(pool_size(stacks, stack) / sizeof(*frames), (size_t) WAKING_FRAMES_MAX); i++) {
                const char *name = kernel_frame_name(&store->kernel.symbols, frames[i]);

                if (strcmp(name, "hrtimer_wakeup") == 0 || strcmp(name, "process_timeout") == 0)
                        return true;
        }
        return false;
}

static void site_touch(Sites *sites, uint64_t key, uint64_t now_ns) {
        Site *site = table_get(&sites->by_key, &key);

        if (site)
                site->used_ns = MAX(site->used_ns, now_ns);
}

void sites_follow(Sites *sites, const struct wait *wait, uint64_t now_ns) {
        KnownObject *known = wait->object ? table_get(&sites->objects, &wait->object) : NULL;

        if (known)
                known->used_ns = MAX(known->used_ns, now_ns);
        site_touch(sites, wait->site, now_ns);
        site_touch(sites, wait->peer_site, now_ns);
        site_touch(sites, wait->waker_site, now_ns);
        if (wait->type == WAIT_KERNEL_LOCK || !wait->site)
                return;

        LastWait *last = table_put(&sites->by_inner, &wait->inner);
        LastWait now = { wait->site, wait->end_ns ?: wait->start_ns,
                         wait->start_ns && !wait->woken_ns && !wait->end_ns };
        if (now.time_ns >= last->time_ns)
                *last = now;
}

void sites_forget(Sites *sites, uint64_t unused_since_ns) {
        TABLE_REMOVE_EACH(Site, site, &sites->by_key, site->used_ns < unused_since_ns)
                store_unref(&sites->processes->timelines->store, site->stack);
        TABLE_REMOVE_EACH(LastWait, last, &sites->by_inner, !sites_get(sites, last->site).thread)
                continue;
        TABLE_REMOVE_EACH(KnownObject, known, &sites->objects, known->used_ns < unused_since_ns)
                continue;
}

/* A thread that has never been seen waiting. A private futex's owner is of the waiter's process, even if it has gone.
 */
static ThreadStack owner_unseen(Sites *sites, const struct wait *wait, ProcessRef process, uint32_t tid) {
        Store *store = &sites->processes->timelines->store;
        const LiveProcess *other = table_get(&sites->processes->by_pid, &tid);
        bool private = wait->operation & FUTEX_PRIVATE_FLAG;
        uint64_t key = hash_bytes((uint64_t[]){ wait->lock.program, tid }, 2 * sizeof(uint64_t));

        if (sites_get(sites, key).thread)
                return sites_get(sites, key);
        if (other && !private && tid != stored_process(store->items, process).pid)
                process = other->stored;

        uint32_t pid = stored_process(store->items, process).pid;
        _cleanup_free_ char *comm = NULL, *path = string_format("/proc/%u/task/%u/comm", pid, tid);
        if (file_read_line(path, &comm) < 0 && !private && tid != pid)
                return (ThreadStack){};

        ThreadStack stack = { store_add_thread(store, process, tid, comm ?: "") };
        sites_put(sites, key, stack, clock_now_ns(CLOCK_BOOTTIME));
        store_unref(store, stack);
        return sites_get(sites, key);
}

ThreadStack sites_find_owner(Sites *sites, const struct wait *wait, uint32_t owner) {
        const Pool *items = sites->processes->timelines->store.items;
        const LastWait *seen = table_get(&sites->by_inner, &(struct wait_inner_id){ wait->inner.pid_namespace, owner });
        const StoredThread *waiter = stored_thread(items, sites_get(sites, wait->site).thread);
        ThreadStack stack = seen ? sites_get(sites, seen->site) : (ThreadStack){};

        if (!owner || !waiter->process)
                return (ThreadStack){};
        if (stack.thread && wait->operation & FUTEX_PRIVATE_FLAG &&
            stored_thread_process(items, stack.thread).pid != stored_process(items, waiter->process).pid)
                return (ThreadStack){};
        if (stack.thread)
                return seen->is_waiting ? stack : (ThreadStack){ stack.thread };
        /* In another PID namespace the number means another thread. */
        return waiter->tid == wait->inner.tid ? owner_unseen(sites, wait, waiter->process, owner) : (ThreadStack){};
}
