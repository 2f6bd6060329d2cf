#include "daemon/instruments/waits/kind.h"

#include <fnmatch.h>
#include <linux/futex.h>

/* Locks in the manner of Drepper's "Futexes Are Tricky" sleep on this value. */
#define LOCKED_WITH_WAITERS 2
#define TID_MAX (1 << 22)

/* glibc's mutex, in words from its futex. */
#define MUTEX_OWNER 2
#define MUTEX_USERS 3
#define MUTEX_KIND 4
#define MUTEX_KINDS_MASK 0x3ff
#define MUTEX_CEILING_MASK 0xfff80000U

/* glibc's read-write lock has two futexes: readers and the first writer use one, and the other writers the next. */
#define RWLOCK_PHASE_OFFSET 8
#define RWLOCK_WRITERS_OFFSET 12
#define RWLOCK_WRITER_OFFSET 24
#define RWLOCK_WRITE_PHASE_WITH_WAITERS 3

/* glibc's semaphore, in words from its value. sem_wait() may end in a jump, and so leave no frame with a name. */
#define SEMAPHORE_WAITERS 1
#define SEMAPHORE_SHARED 2

/* From glibc 2.43 on, a join sleeps on the thread's state, and no longer on its ID. */
#define THREAD_EXITING 1
#define THREAD_JOINABLE 2

#define RUST_PARKED UINT32_MAX
#define RUST_READERS_WAITING (1U << 30)

#define NAMED_FRAMES_MAX 16

static bool is_tid(uint32_t value) {
        return value > 0 && value < TID_MAX;
}

static uint32_t mutex_owner(const uint32_t *words) {
        bool is_mutex =
                is_tid(words[MUTEX_OWNER]) && is_tid(words[MUTEX_USERS]) && words[MUTEX_KIND] <= MUTEX_KINDS_MASK;

        return is_mutex ? words[MUTEX_OWNER] : 0;
}

static LockGuess guess_rwlock(const struct wait *wait) {
        /* While a writer has it, the word after the first futex is not 0. The one after the second is padding. */
        bool second = wait->expected == RWLOCK_WRITE_PHASE_WITH_WAITERS && wait->words[1] == 0;
        uint32_t offset = second ? RWLOCK_WRITERS_OFFSET : RWLOCK_PHASE_OFFSET;
        uint32_t writer = wait->words[(RWLOCK_WRITER_OFFSET - offset) / sizeof(uint32_t)];

        return (LockGuess){ KIND_RWLOCK, is_tid(writer) ? writer : 0, offset };
}

/* glibc sets FUTEX_CLOCK_REALTIME even without a timeout. Rust never does, and Go uses FUTEX_WAIT. */
static LockGuess guess_futex(const struct wait *wait) {
        uint32_t command = wait->operation & FUTEX_CMD_MASK, expected = wait->expected;
        bool timed = wait->flags & WAIT_HAS_TIMEOUT, shared = !(wait->operation & FUTEX_PRIVATE_FLAG);
        bool from_glibc = command == FUTEX_WAIT_BITSET && (wait->operation & FUTEX_CLOCK_REALTIME || timed);

        if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2)
                return (LockGuess){ KIND_MUTEX, wait->words[0] & FUTEX_TID_MASK };
        if (command == FUTEX_WAIT_REQUEUE_PI)
                return (LockGuess){ KIND_CONDVAR };
        if (shared && expected & FUTEX_WAITERS && is_tid(expected & FUTEX_TID_MASK)) /* robust */
                return (LockGuess){ KIND_MUTEX, wait->words[0] & FUTEX_TID_MASK };
        if (command == FUTEX_WAIT && (expected & ~MUTEX_CEILING_MASK) == LOCKED_WITH_WAITERS)
                return (LockGuess){ KIND_MUTEX, mutex_owner(wait->words) };
        if (command == FUTEX_WAIT)
                return (LockGuess){ KIND_FUTEX };

        if (expected == RUST_PARKED)
                return (LockGuess){ KIND_PARK };
        if (!from_glibc && expected == LOCKED_WITH_WAITERS)
                return (LockGuess){ KIND_MUTEX };
        if (!from_glibc)
                return (LockGuess){ expected & RUST_READERS_WAITING ? KIND_RWLOCK : KIND_FUTEX };

        if (timed && expected == LOCKED_WITH_WAITERS && mutex_owner(wait->words))
                return (LockGuess){ KIND_MUTEX, mutex_owner(wait->words) };
        if (shared && (expected == THREAD_JOINABLE || expected == THREAD_EXITING))
                return (LockGuess){ KIND_JOIN };
        if ((expected == LOCKED_WITH_WAITERS || expected == RWLOCK_WRITE_PHASE_WITH_WAITERS) &&
            wait->words[1] <= RWLOCK_WRITE_PHASE_WITH_WAITERS && wait->words[2] == 0)
                return guess_rwlock(wait);
        if (shared && is_tid(expected))
                return (LockGuess){ KIND_JOIN, expected };
        if (expected == 0 && is_tid(wait->words[SEMAPHORE_WAITERS]) &&
            wait->words[SEMAPHORE_SHARED] == (shared ? FUTEX_PRIVATE_FLAG : 0))
                return (LockGuess){ KIND_SEMAPHORE };
        return (LockGuess){ KIND_CONDVAR };
}

static WaitKind guess_kernel_lock(uint32_t flags) {
        bool shared = flags & (KERNEL_LOCK_READ | KERNEL_LOCK_WRITE);

        if (flags & KERNEL_LOCK_MUTEX || flags == KERNEL_LOCK_RT)
                return KIND_KERNEL_MUTEX;
        if (flags & KERNEL_LOCK_SPIN)
                return shared ? KIND_KERNEL_RWLOCK : KIND_KERNEL_SPINLOCK;
        return shared ? KIND_KERNEL_RWSEM : KIND_KERNEL_SEMAPHORE;
}

LockGuess kind_guess(const struct wait *wait) {
        switch (wait->type) {
        case WAIT_FUTEX:
                return guess_futex(wait);
        case WAIT_KERNEL_LOCK:
                return (LockGuess){ guess_kernel_lock(wait->operation) };
        case WAIT_UNINTERRUPTIBLE:
                return (LockGuess){ KIND_UNINTERRUPTIBLE };
        case WAIT_PREEMPTED:
                return (LockGuess){ KIND_PREEMPTED };
        case WAIT_THROTTLED:
                return (LockGuess){ KIND_THROTTLED };
        case WAIT_FILE_LOCK:
                return (LockGuess){ KIND_FILE_LOCK };
        case WAIT_SEMAPHORE:
                return (LockGuess){ KIND_SEMAPHORE };
        default:
                return (LockGuess){ KIND_SLEEP };
        }
}

typedef struct NameRule {
        const char *glob;
        WaitKind kind;
        bool built_on_others; /* it sleeps on a condition variable or the like, and overrules that */
} NameRule;

static const NameRule rules[] = {
        { "*pthread_mutex_*lock*", KIND_MUTEX },
        { "*pthread_rwlock_*lock*", KIND_RWLOCK },
        { "*pthread_cond_*wait*", KIND_CONDVAR },
        { "*pthread_*join*", KIND_JOIN },
        { "*pthread_barrier_wait", KIND_BARRIER },
        { "*pthread_once*", KIND_ONCE },
        { "__cxa_guard_acquire", KIND_ONCE },
        { "sem_*wait", KIND_SEMAPHORE },
        { "_*_sem_*wait*", KIND_SEMAPHORE },
        { "std::__atomic_wait*", KIND_FUTEX },
        { "std::__detail::__platform_wait*", KIND_FUTEX },
        { "std::__atomic_futex_unsigned*", KIND_CONDVAR },
        { "*std::sys*Mutex*::lock_contended", KIND_MUTEX },
        { "*std::sys*RwLock*_contended", KIND_RWLOCK },
        { "*std::sy*Condvar*::wait*", KIND_CONDVAR },
        { "*std::sys*Once*::call", KIND_ONCE },
        { "*std::thread*::park*", KIND_PARK },
        { "*parking_lot::raw_mutex::RawMutex*::lock_slow", KIND_MUTEX, true },
        { "*parking_lot::raw_rwlock::RawRwLock*_slow", KIND_RWLOCK, true },
        { "*parking_lot::condvar::Condvar*::wait*", KIND_CONDVAR, true },
        { "absl::*Mutex::LockSlow*", KIND_MUTEX, true },
        { "runtime.note*sleep*", KIND_PARK },
        { "runtime.lock2", KIND_MUTEX },
        { "ObjectMonitor::EnterI", KIND_MUTEX, true },
        { "ObjectMonitor::enter", KIND_MUTEX, true },
        { "Unsafe_Park", KIND_PARK, true },
        { "Condition.wait", KIND_CONDVAR, true },
        { "*_queue_SimpleQueue_get*", KIND_CONDVAR, true },
        { "Thread.join", KIND_JOIN, true },
        { "LWLockAcquire*", KIND_RWLOCK, true },
        /* These sleep in poll() or on a timer. */
        { "ProcSleep", KIND_LOCK, true },
        { "LockBufferForCleanup", KIND_LOCK, true },
        { "perform_spin_delay", KIND_LOCK, true },
        { "sqliteDefaultBusyCallback", KIND_LOCK, true },
        { "sqlite3InvokeBusyHandler", KIND_LOCK, true }, /* the one that a stripped library names */
};

static const NameRule *rule_find(const char *name) {
        for (size_t i = 0; i < ELEMENTSOF(rules); i++)
                if (fnmatch(rules[i].glob, name, 0) == 0)
                        return &rules[i];
        return NULL;
}

WaitKind kind_from_names(const Profile *profile, StackId user_stack, WaitKind guess) {
        Stack stack = profile_stack(profile, user_stack);
        const NameRule *innermost = NULL;

        for (size_t i = 0; i < MIN(stack.n, (size_t) NAMED_FRAMES_MAX); i++) {
                const char *name = profile_frame_name(profile, stack.frames[i]);
                const NameRule *rule = rule_find(name) ?: rule_find(profile_frame_qualified(profile, stack.frames[i]));

                if (rule && (rule->kind == KIND_LOCK) != (guess == KIND_SLEEP))
                        continue;
                if (rule && rule->built_on_others)
                        return rule->kind;
                /* After its signal, this takes the mutex again, in a function that a stripped libc does not name. */
                if (rule && !innermost && guess == KIND_MUTEX && strstr(name, "pthread_cond_"))
                        return KIND_MUTEX;
                innermost = innermost ?: rule;
        }
        return innermost ? innermost->kind : guess;
}
