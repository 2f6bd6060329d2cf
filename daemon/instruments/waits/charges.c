#include "daemon/instruments/waits/charges.h"

_Static_assert(sizeof(ChargeKey) == offsetof(ChargeKey, is_mmap_lock) + 1, "a key has no padding");

void charges_init(Charges *charges, Store *store, size_t max_sums) {
        *charges = (Charges){ store, max_sums, TABLE_INIT(ChargeKey, ChargeSum) };
}

void charges_deinit(Charges *charges) {
        TABLE_FOREACH(ChargeSum, sum, &charges->sums) {
                const ChargeKey *key = table_key(&charges->sums, sum);

                store_unref(charges->store, key->waiter);
                store_unref(charges->store, key->peer);
                store_unref(charges->store, key->name);
        }
        table_deinit(&charges->sums);
}

static ChargeSum *charges_open(Charges *charges, const ChargeKey *key, size_t limit) {
        ChargeSum *sum = table_get(&charges->sums, key);

        if (sum || charges->sums.n >= limit)
                return sum;
        store_ref(charges->store, key->waiter);
        store_ref(charges->store, key->peer);
        store_ref(charges->store, key->name);
        return table_put(&charges->sums, key);
}

Charged charges_add(Charges *charges, const ChargeKey *key, ChargeSum added) {
        ChargeSum *sum = charges_open(charges, key, charges->max_sums / 2);
        Charged charged = sum ? CHARGED_IN_FULL : CHARGED_COARSELY;

        if (!sum) {
                ChargeKey coarse = *key;

                coarse.address = 0;
                memset(coarse.object, 0, sizeof(coarse.object));
                coarse.peer = (ThreadStack){};
                sum = charges_open(charges, &coarse, charges->max_sums);
        }
        if (!sum)
                return CHARGED_NOT;
        sum->count += added.count;
        sum->total_ns += added.total_ns;
        sum->longest_ns = MAX(sum->longest_ns, added.longest_ns);
        return charged;
}

void charges_flush(Charges *charges, Timeline *timeline, uint64_t now_ns) {
        TABLE_FOREACH(ChargeSum, sum, &charges->sums) {
                Charge charge = { *(const ChargeKey *) table_key(&charges->sums, sum), *sum };
                uint64_t time_ns = outcome_is_open(charge.key.outcome) ? now_ns : charge.key.end_ns;

                time_ns = CLAMP(time_ns, timeline->start_ns, now_ns - 1);
                charge.key.end_ns = outcome_is_open(charge.key.outcome) ? 0 : time_ns;
                timeline_add(timeline, charge.key.event,
                             &(Observation){ time_ns, 0, charge.key.cpu, charge.key.waiter }, &charge);
        }
        charges_deinit(charges);
}
