/* Every resource that a client uses is charged to its user, and all work for clients takes turns here: one job in each
 * turn of the event loop, for the user who has lately had the least. */
#pragma once

#include <stdbool.h>

#include "daemon/base/alarm.h"
#include "proto/base/array.h"
#include "proto/base/error.h"
#include "proto/base/table.h"

typedef struct Turn {
        void (*run)(void *userdata);
        void *userdata;
        bool queued;
} Turn;

typedef struct Usage {
        size_t n_connections, n_subscriptions, output_bytes;
        size_t n_measurements, n_perf_events;
} Usage;

typedef struct Accounts {
        Table by_uid; /* → Account * */
        Usage usage;
        Alarm turn;
} Accounts;

typedef struct Account {
        Accounts *all;
        uint32_t uid;
        Usage usage;
        uint64_t paid_ns; /* CLOCK_MONOTONIC: when the work done for it will have been its fair share */
        ARRAY(Turn *) jobs;
} Account;

/* What a running recording or count costs. All zeroes is nothing. */
typedef struct Charge {
        Account *account;
        size_t n_perf_events;
} Charge;

void accounts_init(Accounts *accounts, sd_event *event);
void accounts_deinit(Accounts *accounts);

/* The account lasts at least as long as the connection. */
int accounts_charge_connection(Accounts *accounts, uint32_t uid, Account **ret_account, Error *error);
void account_refund_connection(Account *account);
int account_charge_subscription(Account *account, Error *error);
void account_refund_subscription(Account *account);
int account_charge_measurement(Account *account, size_t n_perf_events, Charge *ret, Error *error);
void charge_refund(Charge *charge);
void account_charge_output(Account *account, size_t size_bytes);
void account_refund_output(Account *account, size_t size_bytes);
/* Whether unread output keeps its jobs waiting. */
bool account_is_clogged(const Account *account);
/* For work that was done outside a job, as on a thread. */
void account_charge_time(Account *account, uint64_t time_ns);

void account_queue(Account *account, Turn *job);
void account_unqueue(Account *account, Turn *job);
