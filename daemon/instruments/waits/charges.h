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
        ThreadStack peer, name, waiter;
        uint64_t start_ns, end_ns; /* CLOCK_BOOTTIME, as far as the trace keeps times apart; else 0 */
        uint64_t address;          /* of a futex; never of the kernel */
        char object[WAIT_OBJECT_MAX_BYTES];
        uint16_t cpu;
        uint8_t event, kind, outcome;
        uint8_t is_rest;     /* unless the names in its stack tell otherwise */
        uint8_t may_be_lock; /* it is on a timer or in poll(), and those names may make it a lock */
        uint8_t is_mmap_lock;
} ChargeKey;

typedef struct ChargeSum {
        double count; /* a wait that stands for others counts more than 1 */
        uint64_t total_ns, longest_ns;
} ChargeSum;

typedef struct Charges {
        Store *store;
        size_t max_sums; /* past half of this, new sums do without their address, object and peer; past all, they are
                          * lost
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
/* Empties it into the timeline, at times before `now_ns`. */
void charges_flush(Charges *charges, Timeline *timeline, uint64_t now_ns);

/* The payload of such an entry. */
typedef struct Charge {
        ChargeKey key;
        ChargeSum sum;
} Charge;

extern const EntryFormat charge_format;
