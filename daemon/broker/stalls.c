#include "daemon/broker/stalls.h"

#include "daemon/broker/state.h"

/* The time doubles for as long as stalls keep coming. */
#define SENTENCE_MIN_NS (20 * NS_PER_SEC)
#define SENTENCE_MAX_NS (1280 * NS_PER_SEC)

enum {
        SCOPE_FILE,
        SCOPE_DEVICE,
        SCOPE_USER,
        SCOPES
};

typedef struct StallKey {
        uint64_t scope, uid, device, inode;
} StallKey;

static StallKey stall_key(const Origin *origin, unsigned scope) {
        return (StallKey){ scope, origin->uid, scope < SCOPE_USER ? origin->device : 0,
                           scope == SCOPE_FILE ? origin->inode : 0 };
}

void stalls_init(Stalls *stalls) {
        *stalls = (Stalls){ .counts = TABLE_INIT(StallKey, unsigned) };
}

void stalls_note(Resolver *resolver, const Origin *origin) {
        Stalls *stalls = &resolver->stalls;
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        for (unsigned scope = 0; scope < (origin->uid == 0 ? SCOPE_USER : SCOPES); scope++) {
                StallKey key = stall_key(origin, scope);

                ++*(unsigned *) table_put(&stalls->counts, &key);
        }

        if (!stalls->pardon_ns) {
                bool again = now_ns - stalls->last_ns < 2 * stalls->sentence_ns;

                stalls->sentence_ns = again ? MIN(2 * stalls->sentence_ns, SENTENCE_MAX_NS) : SENTENCE_MIN_NS;
                stalls->pardon_ns = now_ns + stalls->sentence_ns;
        }
        stalls->last_ns = now_ns;
}

bool stalls_cover(const Resolver *resolver, const Origin *origin) {
        for (unsigned scope = 0; scope < SCOPES; scope++) {
                StallKey key = stall_key(origin, scope);
                const unsigned *count = table_get(&resolver->stalls.counts, &key);

                if (count && *count >= 1U << scope)
                        return true;
        }
        return false;
}

bool stalls_pardon(Stalls *stalls) {
        if (!stalls->pardon_ns || clock_now_ns(CLOCK_MONOTONIC) < stalls->pardon_ns)
                return false;
        stalls->pardon_ns = 0;
        table_deinit(&stalls->counts);
        return true;
}
