#include "daemon/instruments/waits/charges.h"

typedef struct Sweep {
        Store *store;
        uint64_t ended_before_ns;
} Sweep;

_Static_assert(sizeof(ChargeKey) == offsetof(ChargeKey, is_mmap_lock) + 1, "a key has no padding");

void charges_init(Charges *charges, Store *store, size_t max_sums) {
        *charges = (Charges){ store, max_sums, TABLE_INIT(ChargeKey, ChargeSum) };
}

void charges_deinit(Charges *charges) {
        charges_forget(charges, UINT64_MAX);
        table_deinit(&charges->sums);
}

static ChargeSum *charges_open(Charges *charges, const ChargeKey *key, size_t limit) {
        ChargeSum *sum = table_get(&charges->sums, key);

        if (sum || charges->sums.n >= limit)
                return sum;
        party_ref(charges->store, key->waiter);
        party_ref(charges->store, key->peer);
        party_ref(charges->store, key->name);
        return table_put(&charges->sums, key);
}

Charged charges_add(Charges *charges, const ChargeKey *key, ChargeSum added) {
        ChargeSum *sum = charges_open(charges, key, charges->max_sums / 2);
        Charged charged = sum ? CHARGED_IN_FULL : CHARGED_COARSELY;

        if (!sum) {
                ChargeKey coarse = *key;

                coarse.address = 0;
                coarse.peer = (Party){};
                sum = charges_open(charges, &coarse, charges->max_sums);
        }
        if (!sum)
                return CHARGED_NOT;
        sum->count += added.count;
        sum->total_ns += added.total_ns;
        sum->longest_ns = MAX(sum->longest_ns, added.longest_ns);
        return charged;
}

static bool forget_sum(const void *key_bytes, void *value, void *userdata) {
        const ChargeKey *key = key_bytes;
        const Sweep *sweep = userdata;

        if (key->end_ns >= sweep->ended_before_ns)
                return false;
        party_unref(sweep->store, key->waiter);
        party_unref(sweep->store, key->peer);
        party_unref(sweep->store, key->name);
        return true;
}

void charges_forget(Charges *charges, uint64_t ended_before_ns) {
        table_prune(&charges->sums, forget_sum, &(Sweep){ charges->store, ended_before_ns });
}
