#include "daemon/instruments/waits/sites.h"

#include <inttypes.h>
#include <linux/futex.h>

#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

typedef struct Site {
        Party party;
        uint64_t used_ns;
} Site;

typedef struct Whereabouts {
        uint64_t site, time_ns;
        bool is_waiting;
} Whereabouts;

typedef struct Sweep {
        Sites *sites;
        uint64_t unused_since_ns;
} Sweep;

Party party_of(const Observation *observation) {
        return (Party){ observation->actor, observation->kernel_stack, observation->user_stack, observation->cut };
}

Observation party_observation(Party party) {
        return (Observation){ .actor = party.actor,
                              .kernel_stack = party.kernel_stack,
                              .user_stack = party.user_stack,
                              .cut = party.cut };
}

void party_ref(Store *store, Party party) {
        Observation observation = party_observation(party);

        store_ref(store, &observation);
}

void party_unref(Store *store, Party party) {
        Observation observation = party_observation(party);

        store_unref(store, &observation);
}

void sites_init(Sites *sites, Processes *processes) {
        *sites = (Sites){ processes, TABLE_INIT(uint64_t, Site), TABLE_INIT(struct wait_inner_id, Whereabouts) };
}

void sites_deinit(Sites *sites) {
        sites_forget(sites, UINT64_MAX);
        table_deinit(&sites->by_key);
        table_deinit(&sites->by_inner);
}

void sites_put(Sites *sites, uint64_t key, Party party, uint64_t now_ns) {
        Site *site = sites->by_key.n < SITES_MAX ? table_put(&sites->by_key, &key) : table_get(&sites->by_key, &key);

        if (!site)
                return;
        party_ref(sites->processes->store, party);
        party_unref(sites->processes->store, site->party);
        *site = (Site){ party, now_ns };
}

Party sites_get(const Sites *sites, uint64_t key) {
        const Site *site = table_get(&sites->by_key, &key);

        return site ? site->party : (Party){};
}

static void site_touch(Sites *sites, uint64_t key, uint64_t now_ns) {
        Site *site = table_get(&sites->by_key, &key);

        if (site)
                site->used_ns = MAX(site->used_ns, now_ns);
}

void sites_follow(Sites *sites, const struct wait *wait, uint64_t now_ns) {
        site_touch(sites, wait->site, now_ns);
        site_touch(sites, wait->waker_site, now_ns);
        if (wait->type == WAIT_KERNEL_LOCK || !wait->site)
                return;

        Whereabouts *last = table_put(&sites->by_inner, &wait->inner);
        Whereabouts now = { wait->site, wait->end_ns ?: wait->start_ns,
                            wait->start_ns && !wait->woken_ns && !wait->end_ns };
        if (now.time_ns >= last->time_ns)
                *last = now;
}

static bool forget_site(const void *key, void *value, void *userdata) {
        const Sweep *sweep = userdata;
        const Site *site = value;

        if (site->used_ns >= sweep->unused_since_ns)
                return false;
        party_unref(sweep->sites->processes->store, site->party);
        return true;
}

static bool forget_thread(const void *key, void *value, void *userdata) {
        return !sites_get(userdata, ((const Whereabouts *) value)->site).actor;
}

void sites_forget(Sites *sites, uint64_t unused_since_ns) {
        table_prune(&sites->by_key, forget_site, &(Sweep){ sites, unused_since_ns });
        table_prune(&sites->by_inner, forget_thread, sites);
}

/* A thread that has never been seen waiting. A private futex's owner is of the waiter's process, even if it has gone.
 */
static Party owner_unseen(Sites *sites, const struct wait *wait, const Actor *waiter, uint32_t tid) {
        Store *store = sites->processes->store;
        const LiveProcess *other = table_get(&sites->processes->by_pid, &tid);
        bool private = wait->operation & FUTEX_PRIVATE_FLAG;
        uint64_t key = hash_bytes((uint64_t[]){ wait->lock.program, tid }, 2 * sizeof(uint64_t));
        Actor owner = { waiter->image, tid, waiter->standing };

        if (sites_get(sites, key).actor)
                return sites_get(sites, key);
        if (other && !private && tid != waiter->image->pid)
                owner = (Actor){ other->image, tid, other->image->standing };

        _cleanup_free_ char *comm = NULL, *path = string_format("/proc/%u/task/%u/comm", owner.image->pid, tid);
        if (file_read_line(path, &comm) == 0)
                snprintf(owner.comm, sizeof(owner.comm), "%s", comm);
        else if (!private && tid != owner.image->pid)
                return (Party){};

        Party party = { store_add_actor(store, &owner) };
        sites_put(sites, key, party, clock_now_ns(CLOCK_BOOTTIME));
        party_unref(store, party);
        return sites_get(sites, key);
}

Party sites_find_owner(Sites *sites, const struct wait *wait, uint32_t owner) {
        const Store *store = sites->processes->store;
        const Whereabouts *seen =
                table_get(&sites->by_inner, &(struct wait_inner_id){ wait->inner.pid_namespace, owner });
        const Actor *waiter = store_actor(store, sites_get(sites, wait->site).actor);
        Party party = seen ? sites_get(sites, seen->site) : (Party){};

        if (!owner || !waiter->image)
                return (Party){};
        if (party.actor && wait->operation & FUTEX_PRIVATE_FLAG &&
            store_actor(store, party.actor)->image->pid != waiter->image->pid)
                return (Party){};
        if (party.actor)
                return seen->is_waiting ? party : (Party){ party.actor };
        /* In another PID namespace the number means another thread. */
        return waiter->tid == wait->inner.tid ? owner_unseen(sites, wait, waiter, owner) : (Party){};
}
