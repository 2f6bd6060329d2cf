#include "daemon/instruments/waits/blame.h"

#include <linux/futex.h>
#include <stdio.h>

#include "daemon/instruments/waits/kind.h"

/* The most holders that one wait is shared between. The time of any others goes to no holder. */
#define SHARES_MAX 16

typedef struct Share {
        ThreadStack holder;
        Outcome outcome;
        uint64_t length_ns;
} Share;

typedef struct Shares {
        Share items[SHARES_MAX];
        size_t n;
} Shares;

static Outcome wait_end_outcome(const Sites *sites, const struct wait *wait) {
        switch (wait->ending) {
        case ENDED_NOT_YET:
                return wait->woken_ns ? OUTCOME_QUEUED : OUTCOME_ONGOING;
        case ENDED_BY_SIGNAL:
                return OUTCOME_SIGNAL;
        case ENDED_BY_INTERRUPT:
                return wait->flags & WAIT_HAS_TIMEOUT || wait->call == CALL_TIMER ||
                                       sites_is_timer(sites, wait->waker_site)
                               ? OUTCOME_TIMEOUT
                               : OUTCOME_INTERRUPT;
        default:
                return OUTCOME_WOKEN;
        }
}

static void charge(const Blame *blame, ChargeKey key, uint64_t length_ns, double weight) {
        if (length_ns > 0)
                blame->charge(blame->userdata, &key,
                              (ChargeSum){ weight, (uint64_t) ((double) length_ns * weight), length_ns });
}

/* Holders with the same stack are one, so that a wait counts once for each pair of stacks. */
static void shares_add(Shares *shares, ThreadStack holder, Outcome outcome, uint64_t length_ns) {
        Share *share = shares->items;

        while (share < shares->items + shares->n &&
               (share->outcome != outcome || share->holder.user_stack != holder.user_stack ||
                share->holder.kernel_stack != holder.kernel_stack))
                share++;
        if (share == shares->items + SHARES_MAX)
                (--share)->holder = (ThreadStack){};
        else if (share == shares->items + shares->n)
                shares->items[shares->n++] = (Share){ holder, outcome };
        else if (length_ns > share->length_ns)
                share->holder = holder;
        share->length_ns += length_ns;
}

/* The position of the first release after `time_ns`. */
static size_t log_search(const ReleaseLog *log, uint64_t time_ns) {
        size_t at = log->releases.n;

        while (at > 0 && log->releases.items[at - 1].time_ns > time_ns)
                at--;
        return at;
}

static void blame_lock(const Blame *blame, const struct wait *wait, ChargeKey key, uint32_t owner,
                       const ReleaseLog *log, double weight) {
        Outcome outcome = key.outcome, released = outcome_is_open(outcome) ? OUTCOME_QUEUED : OUTCOME_WOKEN;
        uint64_t done_ns = key.start_ns, woken_ns = wait->woken_ns ?: key.end_ns;
        Shares shares = {};

        for (size_t i = log ? log_search(log, done_ns) : 0; log && i < log->releases.n; i++) {
                const Release *release = &log->releases.items[i];

                if (release->time_ns > woken_ns)
                        break;
                shares_add(&shares, release->holder, released, release->time_ns - EXCHANGE(done_ns, release->time_ns));
        }

        /* The rest runs until the waiter has a CPU again. Unless it was woken, the lock tells who has it; but not if it
         * has changed hands since it was read. */
        if (outcome != released)
                key.peer = done_ns > MAX((uint64_t) wait->words_ns, key.start_ns) ? (ThreadStack){}
                           : wait->peer_site ? sites_get(blame->sites, wait->peer_site)
                                             : sites_find_owner(blame->sites, wait, owner);
        if (outcome != released && outcome != OUTCOME_ONGOING)
                key.peer = (ThreadStack){ key.peer.thread };
        shares_add(&shares, key.peer, outcome, key.end_ns - done_ns);

        for (size_t i = 0; i < shares.n; i++) {
                key.peer = shares.items[i].holder;
                key.outcome = shares.items[i].outcome;
                charge(blame, key, shares.items[i].length_ns, weight);
        }
}

static void blame_sleep(const Blame *blame, const struct wait *wait, ChargeKey key, double weight) {
        uint64_t woken_ns = CLAMP((uint64_t) wait->woken_ns ?: key.end_ns, key.start_ns, key.end_ns);

        key.event = CHARGE_OFF_CPU;
        if (key.outcome == OUTCOME_ONGOING)
                key.peer = sites_get(blame->sites, wait->peer_site);
        charge(blame, key, woken_ns - key.start_ns, weight);
        key.event = CHARGE_RUNQUEUE;
        key.peer = (ThreadStack){};
        charge(blame, key, key.end_ns - woken_ns, weight);
}

/* A sleep on a timer may be part of the work or come between; one that spans the whole trace is taken to be between. */
static bool wait_rests(const Blame *blame, const struct wait *wait, WaitKind kind, const Lock *lock,
                       const Object *object) {
        bool is_shared = !(wait->operation & FUTEX_PRIVATE_FLAG);

        if (wait->type == WAIT_FUTEX && (kind == KIND_SEMAPHORE || kind == KIND_FUTEX))
                return !is_shared && !(kind == KIND_SEMAPHORE && lock->is_handed_on);
        if (wait->type == WAIT_FUTEX)
                return !wait_kind_is_contention(kind);
        if (wait->type != WAIT_SLEEP)
                return false;
        if (wait->call == CALL_TIMER)
                return wait->start_ns <= blame->since_ns && !wait->woken_ns;
        return wait->call == CALL_EVENTS || (wait->call == CALL_INPUT && object->brings_work);
}

void blame_wait(const Blame *blame, const struct wait *wait, double weight) {
        bool on_lock = wait->type >= WAIT_FUTEX;
        LockGuess guess = kind_guess(wait);
        Lock lock = on_lock ? locks_get(blame->locks, lock_id(wait->lock, guess.offset)) : (Lock){};
        Object object = sites_get_object(blame->sites, wait->object);
        ChargeKey key = {
                .start_ns = MAX((uint64_t) wait->start_ns, blame->since_ns),
                .end_ns = wait->end_ns,
                .address = wait->type == WAIT_FUTEX ? wait->lock.address - guess.offset : 0,
                .waiter = sites_get(blame->sites, wait->site),
                .peer = sites_get(blame->sites, wait->waker_site),
                .name = lock.name,
                .cpu = wait->cpu,
                .event = CHARGE_LOCK_WAIT,
                .kind = guess.kind,
                .outcome = wait_end_outcome(blame->sites, wait),
                .is_rest = wait_rests(blame, wait, guess.kind, &lock, &object),
                .may_be_lock = wait->type == WAIT_SLEEP && (wait->call == CALL_TIMER || wait->call == CALL_EVENTS),
                .is_mmap_lock = !!(wait->flags & WAIT_MMAP_LOCK),
        };

        if (key.start_ns >= key.end_ns)
                return;
        memcpy(key.object, object.name, sizeof(key.object));
        if (wait->type == WAIT_SEMAPHORE)
                snprintf(key.object, sizeof(key.object), "semid %llu[%u]", wait->lock.address >> 16,
                         (uint16_t) wait->lock.address);
        if ((on_lock || key.may_be_lock) && blame->wants & WANT_LOCKS)
                blame_lock(blame, wait, key, guess.owner, lock.log, weight);
        if (wait->type != WAIT_KERNEL_LOCK && blame->wants & WANT_SLEEPS)
                blame_sleep(blame, wait, key, weight);
}
