#include "proto/model/waits.h"

static const char *const kinds[KIND_MAX] = {
        [KIND_MUTEX] = "mutex",
        [KIND_RWLOCK] = "rwlock",
        [KIND_FILE_LOCK] = "file-lock",
        [KIND_LOCK] = "lock",
        [KIND_KERNEL_SPINLOCK] = "kernel-spinlock",
        [KIND_KERNEL_RWLOCK] = "kernel-rwlock",
        [KIND_KERNEL_MUTEX] = "kernel-mutex",
        [KIND_KERNEL_RWSEM] = "kernel-rwsem",
        [KIND_KERNEL_SEMAPHORE] = "kernel-semaphore",
        [KIND_CONDVAR] = "condvar",
        [KIND_JOIN] = "join",
        [KIND_PARK] = "park",
        [KIND_SEMAPHORE] = "semaphore",
        [KIND_BARRIER] = "barrier",
        [KIND_ONCE] = "once",
        [KIND_FUTEX] = "futex",
        [KIND_SLEEP] = "sleep",
        [KIND_UNINTERRUPTIBLE] = "uninterruptible",
        [KIND_PREEMPTED] = "preempted",
        [KIND_THROTTLED] = "throttled",
};

static const char *const outcomes[OUTCOME_MAX] = {
        [OUTCOME_WOKEN] = "",        [OUTCOME_TIMEOUT] = "timeout", [OUTCOME_INTERRUPT] = "interrupt",
        [OUTCOME_SIGNAL] = "signal", [OUTCOME_ONGOING] = "ongoing", [OUTCOME_QUEUED] = "queued",
};

const char *wait_kind_name(WaitKind kind) {
        return kinds[kind];
}

const char *outcome_name(Outcome outcome) {
        return outcomes[outcome];
}

static unsigned word_find(const char *const *words, unsigned n, const char *word, unsigned fallback) {
        for (unsigned i = 0; i < n; i++)
                if (strcmp(words[i], word) == 0)
                        return i;
        return fallback;
}

WaitKind wait_kind(const Profile *profile, WaitId wait) {
        return word_find(kinds, KIND_MAX, profile_string(profile, profile_wait(profile, wait)->kind), KIND_FUTEX);
}

Outcome wait_outcome(const Profile *profile, WaitId wait) {
        return word_find(outcomes, OUTCOME_MAX, profile_string(profile, profile_wait(profile, wait)->outcome),
                         OUTCOME_WOKEN);
}

bool wait_is_rest(const Profile *profile, WaitId wait) {
        WaitPurpose purpose = profile_wait(profile, wait)->purpose;

        if (purpose != PURPOSE_UNKNOWN)
                return purpose == PURPOSE_REST;

        WaitKind kind = wait_kind(profile, wait);
        return !wait_kind_is_contention(kind) && kind <= KIND_FUTEX;
}
