/* What a thread waits on. The kernel knows only futexes, so the kind of lock is read from the names in the waiter's
 * stack, and where those say nothing, from how the C libraries and Rust call futex(2) and lay out their locks. */
#pragma once

#include "bpf/waits/record.h"
#include "proto/model/waits.h"

typedef struct LockGuess {
        WaitKind kind;
        uint32_t owner;  /* a thread's ID in the waiter's PID namespace, where the lock records one */
        uint32_t offset; /* of the futex in its lock, where a lock has several */
} LockGuess;

LockGuess kind_guess(const struct wait *wait);
/* For a wait on a futex; or for KIND_SLEEP, which can only become KIND_LOCK. */
WaitKind kind_from_names(const Profile *profile, StackId user_stack, WaitKind guess);
