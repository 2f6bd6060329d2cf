#include "daemon/instruments/waits/locks.h"

#include "proto/base/memory.h"

uint64_t lock_id(struct wait_lock futex, uint32_t offset) {
        futex.address -= offset;
        return hash_bytes(&futex, sizeof(futex));
}

void locks_init(Locks *locks, Store *store) {
        *locks = (Locks){ store, TABLE_INIT(uint64_t, Lock) };
}

void locks_deinit(Locks *locks) {
        locks_forget(locks, UINT64_MAX);
        table_deinit(&locks->by_id);
}

Lock *locks_use(Locks *locks, uint64_t id, uint64_t now_ns) {
        Lock *lock = locks->by_id.n < LOCKS_MAX ? table_put(&locks->by_id, &id) : table_get(&locks->by_id, &id);

        if (lock)
                lock->used_ns = MAX(lock->used_ns, now_ns);
        return lock;
}

Lock locks_get(const Locks *locks, uint64_t id) {
        const Lock *lock = table_get(&locks->by_id, &id);

        return lock ? *lock : (Lock){};
}

void locks_set_name(Locks *locks, uint64_t id, ThreadStack name) {
        Lock *lock = table_get(&locks->by_id, &id);

        if (lock) {
                store_ref(locks->store, name);
                store_unref(locks->store, EXCHANGE(lock->name, name));
        }
}

static void release_drop(Locks *locks, const Release *release) {
        store_unref(locks->store, release->holder);
        locks->n_releases--;
}

static void log_unref(Locks *locks, ReleaseLog *log) {
        if (!log || --log->refs > 0)
                return;
        ARRAY_FOREACH(release, &log->releases)
                release_drop(locks, release);
        array_deinit(&log->releases);
        free(log);
}

/* Makes one of each two releases in the older half, and gives the time of both to the longer hold. So the past grows
 * coarser, but a long hold is not forgotten for the many short ones after it. */
static void log_thin(Locks *locks, ReleaseLog *log) {
        Release *releases = log->releases.items;
        size_t n_pairs = log->releases.n / 4;
        uint64_t before_ns = 0;

        for (size_t i = 0; i < n_pairs; i++) {
                Release first = releases[2 * i], second = releases[2 * i + 1];
                bool first_is_longer = first.time_ns - before_ns > second.time_ns - first.time_ns;

                release_drop(locks, first_is_longer ? &second : &first);
                releases[i] = (Release){ second.time_ns, first_is_longer ? first.holder : second.holder };
                before_ns = second.time_ns;
        }
        array_remove(&log->releases, n_pairs, n_pairs);
}

static void lock_set_log(Locks *locks, uint64_t id, ReleaseLog *log, uint64_t now_ns) {
        Lock *lock = id ? locks_use(locks, id, now_ns) : NULL;

        if (lock && lock->log != log) {
                log->refs++;
                log_unref(locks, EXCHANGE(lock->log, log));
        }
}

void locks_release(Locks *locks, uint64_t id, uint64_t alias, Release release) {
        ReleaseLog *log = (alias ? locks_get(locks, alias).log : NULL) ?: locks_get(locks, id).log;

        log = log ?: memory_new(ReleaseLog, 1);
        log->refs++;
        lock_set_log(locks, id, log, release.time_ns);
        lock_set_log(locks, alias, log, release.time_ns);

        if (log->releases.n >= RELEASES_PER_LOCK || locks->n_releases >= RELEASES_MAX)
                log_thin(locks, log);
        if (locks->n_releases < RELEASES_MAX) {
                /* Records from two CPUs can cross. */
                if (log->releases.n > 0)
                        release.time_ns = MAX(release.time_ns, array_last(&log->releases)->time_ns);
                store_ref(locks->store, release.holder);
                array_push(&log->releases, release);
                locks->n_releases++;
        }
        log_unref(locks, log);
}

void locks_forget(Locks *locks, uint64_t unused_since_ns) {
        TABLE_REMOVE_EACH(Lock, lock, &locks->by_id, lock->used_ns < unused_since_ns) {
                store_unref(locks->store, lock->name);
                log_unref(locks, lock->log);
        }
}
