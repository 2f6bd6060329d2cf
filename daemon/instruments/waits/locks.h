/* The locks that have been waited on lately: what each is called, and who released it when. */
#pragma once

#include "daemon/instruments/waits/sites.h"

#define LOCKS_MAX 65536
#define RELEASES_PER_LOCK 512
#define RELEASES_MAX 262144

typedef struct Release {
        uint64_t time_ns;
        ThreadStack holder;
} Release;

/* Shared by all the addresses at which processes have one lock mapped. */
typedef struct ReleaseLog {
        unsigned refs;
        ARRAY(Release) releases; /* oldest first */
} ReleaseLog;

typedef struct Lock {
        ThreadStack name; /* a stack of one frame, which is the variable; or none */
        bool name_asked;
        bool is_handed_on;    /* a thread that it woke has woken the next, which is not how a queue of work is used */
        ThreadRef last_woken; /* only compared */
        ReleaseLog *log;      /* NULL before the first release */
        uint64_t used_ns;
} Lock;

typedef struct Locks {
        Store *store;
        Table by_id; /* → Lock */
        size_t n_releases;
} Locks;

/* `offset` is that of the futex in its lock. */
uint64_t lock_id(struct wait_lock futex, uint32_t offset);

void locks_init(Locks *locks, Store *store);
void locks_deinit(Locks *locks);

/* Adds it if it is new; NULL if there are too many. A Lock holds until the next is added. */
Lock *locks_use(Locks *locks, uint64_t id, uint64_t now_ns);
/* A blank one if it is not known. */
Lock locks_get(const Locks *locks, uint64_t id);
void locks_set_name(Locks *locks, uint64_t id, ThreadStack name);
/* `alias` is another ID of the same lock, or 0. */
void locks_release(Locks *locks, uint64_t id, uint64_t alias, Release release);
void locks_forget(Locks *locks, uint64_t unused_since_ns);
