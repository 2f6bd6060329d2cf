/* The words that a profile of waits uses: its events, Wait.kind and Wait.outcome. */
#pragma once

#include "proto/model/profile.h"

#define EVENT_LOCK_WAIT "lock-wait"
#define EVENT_OFF_CPU "off-cpu"
#define EVENT_RUNQUEUE "runqueue"

typedef enum WaitKind {
        /* Contention. */
        KIND_MUTEX,
        KIND_RWLOCK,
        KIND_FILE_LOCK,
        KIND_LOCK, /* of a program's own making, which sleeps in poll() or on a timer */
        KIND_KERNEL_SPINLOCK,
        KIND_KERNEL_RWLOCK,
        KIND_KERNEL_MUTEX,
        KIND_KERNEL_RWSEM,
        KIND_KERNEL_SEMAPHORE,
        /* Mostly rest, on a futex. */
        KIND_CONDVAR,
        KIND_JOIN,
        KIND_PARK,
        KIND_SEMAPHORE,
        KIND_BARRIER,
        KIND_ONCE,
        KIND_FUTEX,
        /* On no lock. */
        KIND_SLEEP,
        KIND_UNINTERRUPTIBLE,
        /* Not asleep: all their time is in EVENT_RUNQUEUE. */
        KIND_PREEMPTED,
        KIND_THROTTLED, /* by its cgroup's CPU limit */
        KIND_MAX,
} WaitKind;

typedef enum Outcome {
        OUTCOME_WOKEN,
        OUTCOME_TIMEOUT,
        OUTCOME_INTERRUPT,
        OUTCOME_SIGNAL,
        /* These two had not ended with the profile, and count from the wait's start: a later update supersedes them. */
        OUTCOME_ONGOING,
        OUTCOME_QUEUED, /* the part of such a wait that releases account for */
        OUTCOME_MAX,
} Outcome;

typedef enum WaitPurpose {
        PURPOSE_UNKNOWN, /* in an older profile */
        PURPOSE_REST,    /* the thread waits to be given work */
        PURPOSE_WORK,    /* it has work in hand */
} WaitPurpose;

const char *wait_kind_name(WaitKind kind);
const char *outcome_name(Outcome outcome);
/* A word from a later release is KIND_FUTEX, or OUTCOME_WOKEN. */
WaitKind wait_kind(const Profile *profile, WaitId wait);
Outcome wait_outcome(const Profile *profile, WaitId wait);
bool wait_is_rest(const Profile *profile, WaitId wait);

static inline bool wait_kind_is_contention(WaitKind kind) {
        return kind < KIND_CONDVAR;
}

static inline bool wait_kind_is_kernel_lock(WaitKind kind) {
        return kind >= KIND_KERNEL_SPINLOCK && kind <= KIND_KERNEL_SEMAPHORE;
}

static inline bool wait_kind_is_runnable(WaitKind kind) {
        return kind >= KIND_PREEMPTED;
}

static inline bool outcome_is_open(Outcome outcome) {
        return outcome >= OUTCOME_ONGOING;
}
