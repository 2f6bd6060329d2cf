#include "daemon/serve/account.h"

#include "proto/base/memory.h"

#define CREDIT_NS (QUERY_BURST_NS * (QUERY_TIME_PARTS - 1))

/* 0 is no limit. Only the second applies to root. */
static const struct Quota {
        const char *what;
        size_t per_user, of_root;
        size_t in_all;
        size_t crowded, per_user_crowded; /* past the first in all, a user gets the second */
} quotas[RESOURCES] = {
        [RESOURCE_CONNECTIONS] = { "connections", CONNECTIONS_PER_USER, CONNECTIONS_PER_USER, CONNECTIONS_MAX,
                                   CONNECTIONS_CROWDED, CONNECTIONS_PER_USER_CROWDED },
        [RESOURCE_SUBSCRIPTIONS] = { "subscriptions", SUBSCRIPTIONS_PER_USER, SUBSCRIPTIONS_PER_USER, 0,
                                     SUBSCRIPTIONS_CROWDED, SUBSCRIPTIONS_PER_USER_CROWDED },
        [RESOURCE_MEASUREMENTS] = { "recordings and counts", MEASUREMENTS_PER_USER,
                                    MEASUREMENTS_PER_USER *MEASUREMENT_ROOT_FACTOR },
        [RESOURCE_PERF_EVENTS] = { "perf events, one for each event on each thread or CPU", PERF_EVENTS_PER_USER,
                                   PERF_EVENTS_PER_USER *MEASUREMENT_ROOT_FACTOR, PERF_EVENTS_OF_USERS },
        [RESOURCE_TRACES] = { "traces of waits", TRACES_PER_USER, 0, TRACES_CROWDED },
};

static Turn *account_next_turn(const Account *account) {
        for (Lane lane = LANES; lane-- > 0;)
                if (account->turns[lane].n > 0 && account->usage.n_workers[lane] == 0 &&
                    account->all->usage.n_workers[lane] < (lane == LANE_WINDOW ? QUERY_WORKERS_MAX : 1))
                        return account->turns[lane].items[0];
        return NULL;
}

static Account *accounts_next(const Accounts *accounts) {
        Account *next = NULL;

        TABLE_FOREACH(Account *, account, &accounts->by_uid)
                if (account_next_turn(*account) && !account_is_clogged(*account) &&
                    (!next || (*account)->paid_ns < next->paid_ns))
                        next = *account;
        return next;
}

static void accounts_plan(Accounts *accounts) {
        const Account *next = accounts_next(accounts);

        if (next)
                alarm_set(&accounts->turn, next->paid_ns - MIN(next->paid_ns, CREDIT_NS), 0);
}

static void account_charge_time(Account *account, uint64_t time_ns) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        account->paid_ns = MAX(account->paid_ns, now_ns) + time_ns * QUERY_TIME_PARTS;
        /* Root takes turns with light users, goes ahead of those who flood, and never waits. */
        if (account->uid == 0)
                account->paid_ns = MIN(account->paid_ns, now_ns + CREDIT_NS / 2);
}

static void on_turn(void *userdata) {
        Accounts *accounts = userdata;
        Account *account = accounts_next(accounts);
        uint64_t before_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (account && account->paid_ns <= before_ns + CREDIT_NS) {
                Turn *turn = account_next_turn(account);

                account_unqueue(account, turn);
                turn->run(turn->userdata);
                account_charge_time(account, clock_now_ns(CLOCK_MONOTONIC) - before_ns);
        }
        accounts_plan(accounts);
}

void accounts_init(Accounts *accounts, sd_event *event) {
        *accounts = (Accounts){ .by_uid = TABLE_INIT(uint32_t, Account *) };
        alarm_init(&accounts->turn, event, on_turn, accounts);
}

/* An account outlives its connections until its time is paid, or hanging up would wipe the debt. */
static void accounts_expire(Accounts *accounts, uint64_t now_ns) {
        TABLE_REMOVE_EACH(Account *, account, &accounts->by_uid,
                          (*account)->paid_ns <= now_ns && memcmp(&(*account)->usage, &(Usage){}, sizeof(Usage)) == 0) {
                for (Lane lane = 0; lane < LANES; lane++)
                        array_deinit(&(*account)->turns[lane]);
                free(*account);
        }
}

void accounts_deinit(Accounts *accounts) {
        accounts_expire(accounts, UINT64_MAX);
        table_deinit(&accounts->by_uid);
        alarm_deinit(&accounts->turn);
}

Account *accounts_get(Accounts *accounts, uint32_t uid) {
        accounts_expire(accounts, clock_now_ns(CLOCK_MONOTONIC));

        Account **account = table_put(&accounts->by_uid, &uid);
        return *account = *account ?: memory_copy(&(Account){ .all = accounts, .uid = uid }, sizeof(Account));
}

int account_charge(Account *account, Resource resource, size_t n, Error *error) {
        const struct Quota *quota = &quotas[resource];
        size_t *own = &account->usage.held[resource], *all = &account->all->usage.held[resource];
        size_t limit = account->uid == 0                          ? quota->of_root
                       : quota->crowded && *all >= quota->crowded ? quota->per_user_crowded
                                                                  : quota->per_user;

        if (n > 0 && account->uid != 0 && quota->in_all && *all + n > quota->in_all)
                return error_set(error, EBUSY, "limit", "the daemon is at its limit of %zu %s; try later",
                                 quota->in_all, quota->what);
        if (n > 0 && limit && *own + n > limit)
                return error_set(error, EBUSY, "limit", "this would pass your limit of %zu %s; %s", limit, quota->what,
                                 n > 1 ? "ask for fewer" : "end one first");
        *own += n;
        *all += n;
        return 0;
}

void account_refund(Account *account, Resource resource, size_t n) {
        account->usage.held[resource] -= n;
        account->all->usage.held[resource] -= n;
        if (resource == RESOURCE_OUTPUT_BYTES)
                accounts_plan(account->all);
}

bool account_is_clogged(const Account *account) {
        bool crowded = account->all->usage.held[RESOURCE_OUTPUT_BYTES] >= OUTPUT_TOTAL_BYTES;

        return account->usage.held[RESOURCE_OUTPUT_BYTES] >= (crowded ? 1 : OUTPUT_PER_USER_BYTES);
}

void account_queue(Account *account, Turn *turn) {
        if (EXCHANGE(turn->queued, true))
                return;
        array_push(&account->turns[turn->lane], turn);
        accounts_plan(account->all);
}

void account_unqueue(Account *account, Turn *turn) {
        if (EXCHANGE(turn->queued, false))
                array_remove_value(&account->turns[turn->lane], turn);
}

void account_begin_work(Account *account, Lane lane) {
        account->usage.n_workers[lane]++;
        account->all->usage.n_workers[lane]++;
}

void account_end_work(Account *account, Lane lane, uint64_t time_ns) {
        account->usage.n_workers[lane]--;
        account->all->usage.n_workers[lane]--;
        account_charge_time(account, time_ns);
        accounts_plan(account->all);
}
