#include "daemon/serve/account.h"

#include "daemon/serve/limits.h"
#include "proto/base/memory.h"

#define CREDIT_NS (QUERY_BURST_NS * (QUERY_TIME_PARTS - 1))

static Account *accounts_next(const Accounts *accounts) {
        Account *next = NULL;

        TABLE_FOREACH(Account *, account, &accounts->by_uid)
                if ((*account)->jobs.n > 0 && !account_is_clogged(*account) &&
                    (!next || (*account)->paid_ns < next->paid_ns))
                        next = *account;
        return next;
}

static void accounts_plan(Accounts *accounts) {
        const Account *next = accounts_next(accounts);

        if (next)
                alarm_set(&accounts->turn, next->paid_ns - MIN(next->paid_ns, CREDIT_NS), 0);
}

static void on_turn(void *userdata) {
        Accounts *accounts = userdata;
        Account *account = accounts_next(accounts);

        if (account && account->paid_ns <= clock_now_ns(CLOCK_MONOTONIC) + CREDIT_NS) {
                uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
                Turn *job = account->jobs.items[0];

                account_unqueue(account, job);
                job->run(job->userdata);
                account_charge_time(account, clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
        }
        accounts_plan(accounts);
}

void accounts_init(Accounts *accounts, sd_event *event) {
        *accounts = (Accounts){ .by_uid = TABLE_INIT(uint32_t, Account *) };
        alarm_init(&accounts->turn, event, on_turn, accounts);
}

/* An account outlives its connections until its time is paid, or hanging up would wipe the debt. */
static bool account_expire(const void *key, void *value, void *userdata) {
        Account *account = *(Account **) value;

        if (account->usage.n_connections > 0 || account->paid_ns > *(const uint64_t *) userdata)
                return false;
        array_deinit(&account->jobs);
        free(account);
        return true;
}

void accounts_deinit(Accounts *accounts) {
        table_prune(&accounts->by_uid, account_expire, &(uint64_t){ UINT64_MAX });
        table_deinit(&accounts->by_uid);
        alarm_deinit(&accounts->turn);
}

int accounts_charge_connection(Accounts *accounts, uint32_t uid, Account **ret_account, Error *error) {
        bool crowded = uid != 0 && accounts->usage.n_connections >= CONNECTIONS_CROWDED;
        size_t limit = crowded ? CONNECTIONS_PER_USER_CROWDED : CONNECTIONS_PER_USER;

        if (uid != 0 && accounts->usage.n_connections >= CONNECTIONS_MAX)
                return error_set(error, EBUSY, "limit", "the daemon has its %d connections; try later",
                                 CONNECTIONS_MAX);
        table_prune(&accounts->by_uid, account_expire, &(uint64_t){ clock_now_ns(CLOCK_MONOTONIC) });

        Account **account = table_put(&accounts->by_uid, &uid);
        if (!*account)
                *account = memory_copy(&(Account){ .all = accounts, .uid = uid }, sizeof(Account));
        if ((*account)->usage.n_connections >= limit)
                return error_set(error, EBUSY, "limit", "you have your %zu connections; close one first", limit);
        (*account)->usage.n_connections++;
        accounts->usage.n_connections++;
        *ret_account = *account;
        return 0;
}

void account_refund_connection(Account *account) {
        account->usage.n_connections--;
        account->all->usage.n_connections--;
}

int account_charge_subscription(Account *account, Error *error) {
        bool crowded = account->uid != 0 && account->all->usage.n_subscriptions >= SUBSCRIPTIONS_CROWDED;
        size_t limit = crowded ? SUBSCRIPTIONS_PER_USER_CROWDED : SUBSCRIPTIONS_PER_USER;

        if (account->usage.n_subscriptions >= limit)
                return error_set(error, EBUSY, "limit", "you have your %zu subscriptions; end one first", limit);
        account->usage.n_subscriptions++;
        account->all->usage.n_subscriptions++;
        return 0;
}

void account_refund_subscription(Account *account) {
        account->usage.n_subscriptions--;
        account->all->usage.n_subscriptions--;
}

int account_charge_measurement(Account *account, size_t n_perf_events, Charge *ret, Error *error) {
        size_t factor = account->uid == 0 ? MEASUREMENT_ROOT_FACTOR : 1;

        if (account->usage.n_measurements >= factor * MEASUREMENTS_PER_USER)
                return error_set(error, EBUSY, "limit",
                                 "you are at your limit of %zu recordings and counts; end one first",
                                 factor * MEASUREMENTS_PER_USER);
        if (account->usage.n_perf_events + n_perf_events > factor * PERF_EVENTS_PER_USER ||
            (account->uid != 0 && account->all->usage.n_perf_events + n_perf_events > PERF_EVENTS_OF_USERS))
                return error_set(error, EBUSY, "limit",
                                 "this needs %zu perf events, which is over the limit; ask for fewer events or threads",
                                 n_perf_events);
        account->usage.n_measurements++;
        account->usage.n_perf_events += n_perf_events;
        account->all->usage.n_perf_events += n_perf_events;
        *ret = (Charge){ account, n_perf_events };
        return 0;
}

void charge_refund(Charge *charge) {
        Account *account = TAKE_PTR(charge->account);

        if (!account)
                return;
        account->usage.n_measurements--;
        account->usage.n_perf_events -= charge->n_perf_events;
        account->all->usage.n_perf_events -= charge->n_perf_events;
}

void account_charge_output(Account *account, size_t size_bytes) {
        account->usage.output_bytes += size_bytes;
        account->all->usage.output_bytes += size_bytes;
}

void account_refund_output(Account *account, size_t size_bytes) {
        account->usage.output_bytes -= size_bytes;
        account->all->usage.output_bytes -= size_bytes;
        accounts_plan(account->all);
}

bool account_is_clogged(const Account *account) {
        bool crowded = account->all->usage.output_bytes >= OUTPUT_TOTAL_BYTES;

        return account->usage.output_bytes >= (crowded ? 1 : OUTPUT_PER_USER_BYTES);
}

void account_charge_time(Account *account, uint64_t time_ns) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        account->paid_ns = MAX(account->paid_ns, now_ns) + time_ns * QUERY_TIME_PARTS;
        /* Root takes turns with light users, goes ahead of those who flood, and never waits. */
        if (account->uid == 0)
                account->paid_ns = MIN(account->paid_ns, now_ns + CREDIT_NS / 2);
}

void account_queue(Account *account, Turn *job) {
        if (EXCHANGE(job->queued, true))
                return;
        array_push(&account->jobs, job);
        accounts_plan(account->all);
}

void account_unqueue(Account *account, Turn *job) {
        for (size_t i = 0; job->queued; i++)
                if (account->jobs.items[i] == job) {
                        array_remove(&account->jobs, i, 1);
                        job->queued = false;
                }
}
