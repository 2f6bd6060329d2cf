/* Sums of waiting time, by who waited, where, on what and for whom. */
#pragma once

#include "daemon/instruments/waits/sites.h"
#include "proto/model/waits.h"

typedef enum ChargeEvent {
        CHARGE_LOCK_WAIT,
        CHARGE_OFF_CPU,
        CHARGE_RUNQUEUE,
        CHARGE_EVENTS,
} ChargeEvent;

typedef struct ChargeKey {
        uint64_t start_ns, end_ns; /* CLOCK_BOOTTIME, as far as the trace keeps times apart; else 0 */
        uint64_t address;          /* of a futex; never of the kernel */
        Party waiter, peer, name;
        uint32_t cpu;
        uint8_t event, kind, outcome;
        uint8_t is_mmap_lock;
} ChargeKey;

typedef struct ChargeSum {
        double count; /* a wait that stands for others counts more than 1 */
        uint64_t total_ns, longest_ns;
} ChargeSum;

typedef struct Charges {
        Store *store;
        size_t max_sums; /* past half of this, new sums do without their address and their peer; past all, they are lost
                          */
        Table sums;      /* ChargeKey → ChargeSum */
} Charges;

typedef enum Charged {
        CHARGED_IN_FULL,
        CHARGED_COARSELY,
        CHARGED_NOT,
} Charged;

void charges_init(Charges *charges, Store *store, size_t max_sums);
/* Empties it; it can be used again. */
void charges_deinit(Charges *charges);

Charged charges_add(Charges *charges, const ChargeKey *key, ChargeSum added);
void charges_forget(Charges *charges, uint64_t ended_before_ns);

/* Which sums go into a profile, and where on its timeline. Times are CLOCK_BOOTTIME. */
typedef struct ChargesRange {
        uint64_t start_ns, end_ns;
        uint64_t unix_offset_ns;
        uint64_t step_ns; /* as in a Query, but 0 or whole seconds */
        bool clips;       /* else every sum belongs in the range */
        bool locks, sleeps;
} ChargesRange;

/* A profile with its events and spans, and no samples yet. */
Profile *charges_new_profile(const ChargesRange *range, unsigned detail);
void charges_export(const Charges *charges, const ChargesRange *range, Profile *profile);
