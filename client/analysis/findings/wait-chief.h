/* The one wait that best explains why a process, or a whole selection, is slow while it is not busy. */
#pragma once

#include "proto/model/waits.h"

/* All zeroes if nothing has slept. The texts other than `what` last as long as the profile. */
typedef struct ChiefWait {
        char *what; /* "mutex table_lock", "file-lock /run/x.lock", "tcp 10.0.0.7:5432", "condvar" */
        WaitKind kind;
        bool is_rest; /* there was nothing but rest */
        bool is_lock, is_deadlocked;
        bool is_timer; /* as rest, it is so only if no thread waits to be given work */
        StackId user_stack;
        uint64_t wait_ns;                     /* summed over the threads of one program that wait in one place */
        ThreadId thread, peer;                /* one that waited; the holder, the waker or the other end, or 0 */
        const char *function, *peer_function; /* the innermost of the program's own that has a name, or "" */
} ChiefWait;

/* The profile has off-CPU time; if it has waits for locks too, they name the holder. `program` is one of its processes,
 * or 0 for all. Obstacles are the waits that cannot be for work: for a contended lock, a file or the disk. */
ChiefWait wait_chief(const Profile *profile, ProcessId program, bool of_obstacles);
void chief_wait_deinit(ChiefWait *chief);
