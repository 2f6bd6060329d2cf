#include "daemon/broker/opener/quarantine.h"

#include "proto/base/clock.h"
#include "proto/base/macro.h"

/* The time doubles for as long as stalls keep coming. */
#define BACKOFF_MIN_NS (20 * NS_PER_SEC)
#define BACKOFF_MAX_NS (1280 * NS_PER_SEC)

enum {
        SCOPE_FILE,
        SCOPE_DEVICE,
        SCOPE_USER,
        SCOPES
};

static StallKey stall_key(const Origin *origin, unsigned scope) {
        return (StallKey){ scope, origin->uid, scope < SCOPE_USER ? origin->device : 0,
                           scope == SCOPE_FILE ? origin->inode : 0 };
}

void quarantine_add(Quarantine *quarantine, const Origin *origin) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        for (unsigned scope = 0; scope < (origin->uid == 0 ? SCOPE_USER : SCOPES); scope++) {
                StallKey key = stall_key(origin, scope);

                ++*(unsigned *) table_put(&quarantine->counts, &key);
        }

        if (!quarantine->retry_at_ns) {
                bool again = now_ns - quarantine->last_stall_ns < 2 * quarantine->backoff_ns;

                quarantine->backoff_ns = again ? MIN(2 * quarantine->backoff_ns, BACKOFF_MAX_NS) : BACKOFF_MIN_NS;
                quarantine->retry_at_ns = now_ns + quarantine->backoff_ns;
        }
        quarantine->last_stall_ns = now_ns;
}

bool quarantine_covers(const Quarantine *quarantine, const Origin *origin) {
        for (unsigned scope = 0; scope < SCOPES; scope++) {
                StallKey key = stall_key(origin, scope);
                const unsigned *count = table_get(&quarantine->counts, &key);

                if (count && *count >= 1U << scope)
                        return true;
        }
        return false;
}

bool quarantine_expire(Quarantine *quarantine) {
        if (!quarantine->retry_at_ns || clock_now_ns(CLOCK_MONOTONIC) < quarantine->retry_at_ns)
                return false;
        quarantine->retry_at_ns = 0;
        table_deinit(&quarantine->counts);
        return true;
}
