/* Every resource that a client uses is charged to its user, and all work for clients takes turns here: one step in each
 * turn of the event loop, for the user who has lately had the least. */
#pragma once

#include "daemon/base/alarm.h"
#include "daemon/base/limits.h"
#include "proto/base/array.h"
#include "proto/base/error.h"
#include "proto/base/table.h"

/* What a step needs. In every lane but the first it starts a worker, of which a user has one in each lane at most. */
typedef enum Lane {
        LANE_LOOP,
        LANE_WINDOW,
        LANE_HISTORY, /* one query at a time, which bounds their memory */
        LANE_LOAD,
        LANES,
} Lane;

typedef struct Turn {
        void (*run)(void *userdata);
        void *userdata;
        Lane lane;
        bool queued;
} Turn;

typedef struct Usage {
        size_t held[RESOURCES];
        size_t n_workers[LANES];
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
        ARRAY(Turn *) turns[LANES];
} Account;

void accounts_init(Accounts *accounts, sd_event *event);
void accounts_deinit(Accounts *accounts);
/* It lasts until the next call, and then for as long as it holds anything. */
Account *accounts_get(Accounts *accounts, uint32_t uid);

/* Fails with "limit". Output has no such limit: account_is_clogged() holds it back. */
int account_charge(Account *account, Resource resource, size_t n, Error *error);
void account_refund(Account *account, Resource resource, size_t n);
/* Whether unread output keeps its turns waiting. */
bool account_is_clogged(const Account *account);

void account_queue(Account *account, Turn *turn);
void account_unqueue(Account *account, Turn *turn);
/* A worker's time is charged by the clock: while it waits for a disk or a lock, others wait for it. */
void account_begin_work(Account *account, Lane lane);
void account_end_work(Account *account, Lane lane, uint64_t time_ns);
