/* What samples refer to: processes, threads and stacks, each held once and counted, so that what no sample needs any
 * more is freed, with its names. Every byte is charged to a user. Items never change, so a worker can read them through
 * a snapshot of the pools. */
#pragma once

#include "daemon/broker/resolver.h"
#include "daemon/keep/kernel-names.h"

/* Ids in the store's pools. 0 is none. */
typedef uint32_t ProcessRef, ThreadRef, StackRef;

typedef enum ItemKind {
        ITEM_PROCESS,
        ITEM_THREAD,
        ITEM_KERNEL_STACK, /* KernelFrames */
        ITEM_USER_STACK,   /* PlaceIds */
        ITEM_KINDS,
} ItemKind;

#define PROCESS_TEXTS 9

/* One program run by one process, under one user and in one cgroup. The fields are as those of a Process. */
typedef struct StoredProcess {
        uint64_t start_ns, end_ns;
        uint32_t pid, ppid;
        ProcessRef parent;
        uint32_t uid, owner;
        uint16_t n_ancestors; /* the store sets this */
        bool kernel_thread;
        bool is_retitled; /* `cmdline` was read when a title had been written over it */
        /* NULL is taken as "". */
        union {
                struct {
                        const char *name, *executable, *cgroup, *started, *script, *cmdline;
                        const char *container_name, *pod, *pod_namespace;
                };
                const char *texts[PROCESS_TEXTS];
        };
} StoredProcess;

typedef struct StoredThread {
        ProcessRef process;
        uint32_t tid;
        char comm[16];
        char title[]; /* its process's at the time: here, as a process may have one for each request */
} StoredThread;

/* A thread and where it was. Any part can be missing. */
typedef struct ThreadStack {
        ThreadRef thread;
        StackRef kernel_stack, user_stack;
        uint32_t cut; /* Reason */
} ThreadStack;

typedef struct MemoryUsage {
        size_t size_bytes;
        size_t n_entries; /* in timelines: only these can be given up to make room */
} MemoryUsage;

typedef struct Store {
        Resolver *resolver;
        KernelNames kernel;
        Pool items[ITEM_KINDS];
        ARRAY(uint32_t) payers[ITEM_KINDS]; /* by id: the user who brought it */
        Table usage;                        /* a user's ID → MemoryUsage */
        size_t size_bytes;                  /* of all users */
} Store;

#define STORE_INIT ((Store){ .usage = TABLE_INIT(uint32_t, MemoryUsage) })

void store_deinit(Store *store);
/* Negative amounts are refunds. */
void store_charge(Store *store, uint32_t uid, ssize_t size_bytes, ssize_t n_entries);

/* Each of these returns a reference. */
ProcessRef store_add_process(Store *store, StoredProcess process);
ThreadRef store_add_titled_thread(Store *store, ProcessRef process, uint32_t tid, const char *comm, const char *title);
StackRef store_add_kernel_stack(Store *store, uint32_t uid, const __u64 *addresses, size_t n);
StackRef store_add_user_stack(Store *store, uint32_t uid, const PlaceId *places, size_t n);
/* Gives the process the texts and the end of `process`, for its earlier samples too: those of an exec come one by one.
 * Returns it as it is now stored; its old texts are gone. */
StoredProcess store_rename_process(Store *store, ProcessRef id, StoredProcess process);

static inline ThreadRef store_add_thread(Store *store, ProcessRef process, uint32_t tid, const char *comm) {
        return store_add_titled_thread(store, process, tid, comm, "");
}

void store_unref_item(Store *store, ItemKind kind, uint32_t id);
/* These take and drop a reference to each of the parts. */
void store_ref(Store *store, ThreadStack stack);
void store_unref(Store *store, ThreadStack stack);

/* These read Store.items, or a snapshot of them. The texts last as long as the item. */
StoredProcess stored_process(const Pool items[ITEM_KINDS], ProcessRef id);

static inline const StoredThread *stored_thread(const Pool items[ITEM_KINDS], ThreadRef id) {
        return pool_get(&items[ITEM_THREAD], id);
}

static inline StoredProcess stored_thread_process(const Pool items[ITEM_KINDS], ThreadRef id) {
        return stored_process(items, stored_thread(items, id)->process);
}
