/* Waits, summed as people want to read them: pairs of a waiter and a holder, or places where threads sleep. */
#pragma once

#include "client/analysis/fold.h"
#include "proto/base/clock.h"
#include "proto/model/waits.h"

/* Kernel locks are contended for a moment all the time. A pair with less than this is left out without --all. */
#define KERNEL_LOCK_NOTABLE_NS NS_PER_MSEC

typedef enum GroupBy {
        BY_LOCK_PAIR,
        BY_THREAD_STACK,
        BY_PROCESS_STACK,
} GroupBy;

/* Fields that do not tell groups of this sort apart are 0. */
typedef struct GroupKey {
        uint32_t process; /* its ID; or by program, its label */
        ThreadId thread, holder;
        StackId kernel_stack, user_stack, holder_kernel_stack, holder_user_stack;
        StringId lock, object;
        uint32_t kind, outcome, is_rest;
} GroupKey;

typedef struct Waker {
        Wait wait; /* only the peer and the outcome */
        uint64_t wait_ns;
} Waker;

typedef struct WaitGroup {
        GroupKey key;
        Sample example; /* its largest sample, which gives a thread, a lock, an object and a holder */
        uint64_t wait_ns, n_waits, longest_ns;
        uint64_t runqueue_ns; /* apart from `wait_ns`, for a sleep */
        bool has_other_locks, has_other_objects, has_other_processes;
        bool is_ongoing, is_deadlocked;
        ARRAY(Waker) wakers; /* of a sleep; the one that ended the most time first */
} WaitGroup;

typedef struct WaitGroups {
        const Profile *rows;
        GroupBy by;
        bool by_program;      /* the processes of one program are as one; to be set before anything is added */
        const Folder *folder; /* for showing their stacks; or NULL */
        ARRAY(WaitGroup) list;
        Table positions, waker_positions;
        uint64_t wait_ns, runqueue_ns, throttled_ns; /* of the list; the last is a part of the second */
        uint64_t rest_ns;                            /* of sleeps, a part of `wait_ns`; of pairs, what was left out */
} WaitGroups;

/* A semaphore that is posted may be a lock or a queue. In a list of locks it is better shown in vain than missed. */
bool wait_is_rest_among_locks(const Profile *rows, WaitId wait);

void groups_init(WaitGroups *groups, const Profile *rows, GroupBy by);
void groups_deinit(WaitGroups *groups);

/* Ignores a sample of another event. */
void groups_add(WaitGroups *groups, const Sample *sample);
/* Sorts them, the longest wait first, and finds deadlocks. Nothing can be added afterwards. Of BY_PROCESS_STACK, rest
 * comes after the other sleeps. Without `with_rest`, it is left out of pairs. */
void groups_finish(WaitGroups *groups, bool with_rest);

/* The words for how a pair's waits ended: "acquired", "timeout", "ongoing", ... */
const char *group_outcome_name(const WaitGroup *group);

static inline uint64_t group_mean_ns(const WaitGroup *group) {
        return group->n_waits ? group->wait_ns / group->n_waits : 0;
}
