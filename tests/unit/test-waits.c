/* Blame and its bookkeeping, on waits with exact times. */
#include <linux/futex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/instruments/waits/blame.h"
#include "daemon/instruments/waits/kind.h"

#define GLIBC_BITSET (FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME)
#define HOLDERS 4
#define CHARGES_MAX UINT64_C(64)

static const struct wait_lock the_lock = { 1, 0x1000 };

typedef struct World {
        Timelines timelines;
        Processes processes;
        Sites sites;
        Locks locks;
        ThreadStack holders[HOLDERS]; /* the first is nobody */
        ChargeSum charged[HOLDERS];   /* by holder */
} World;

static const char *no_name(void *userdata, uint64_t address) {
        return "";
}

/* Holders are told apart by the depths of their kernel stacks, which need no resolver. */
static int world_new(void **state) {
        World *world = *state = test_calloc(1, sizeof(World));

        world->timelines.store = STORE_INIT;
        world->timelines.store.kernel.lookup = no_name;
        world->processes.timelines = &world->timelines;
        sites_init(&world->sites, &world->processes);
        locks_init(&world->locks, &world->timelines.store);
        for (size_t i = 1; i < HOLDERS; i++) {
                world->holders[i].kernel_stack =
                        store_add_kernel_stack(&world->timelines.store, 0, (__u64[HOLDERS]){}, i);
                sites_put(&world->sites, i, world->holders[i], 0);
        }
        return 0;
}

static int world_free(void **state) {
        World *world = *state;

        locks_deinit(&world->locks);
        sites_deinit(&world->sites);
        for (size_t i = 1; i < HOLDERS; i++)
                assert_int_equal(
                        pool_refs(&world->timelines.store.items[ITEM_KERNEL_STACK], world->holders[i].kernel_stack), 1);
        store_deinit(&world->timelines.store);
        test_free(world);
        return 0;
}

static void on_charge(void *userdata, ChargeKey *key, ChargeSum sum) {
        World *world = userdata;
        ChargeSum *charged = &world->charged[key->peer.kernel_stack];

        charged->count += sum.count;
        charged->total_ns += sum.total_ns;
}

static void release(World *world, uint64_t time_ns, size_t holder) {
        locks_release(&world->locks, lock_id(the_lock, 0), 0, (Release){ time_ns, world->holders[holder] });
}

/* It runs again 5 ns after its wake-up. */
static void wait_for(World *world, uint64_t since_ns, uint64_t start_ns, uint64_t woken_ns, size_t waker,
                     double weight) {
        struct wait wait = {
                start_ns, woken_ns, woken_ns + 5, .waker_site = waker, .lock = the_lock, .type = WAIT_FUTEX
        };

        blame_wait(&(Blame){ &world->sites, &world->locks, WANT_LOCKS, since_ns, on_charge, world }, &wait, weight);
}

static void test_a_wait_is_cut_at_each_release(void **state) {
        World *world = *state;

        release(world, 50, 3);
        release(world, 1000, 1);
        release(world, 1010, 2);
        release(world, 1030, 2);
        release(world, 1033, 3);
        wait_for(world, 0, 100, 1030, 2, 1);
        assert_int_equal(world->charged[1].total_ns, 900);
        assert_int_equal(world->charged[2].total_ns, 35);
        assert_int_equal(world->charged[2].count, 1);
        assert_int_equal(world->charged[3].total_ns, 0);
}

static void test_a_wait_counts_from_the_trace_and_by_its_weight(void **state) {
        World *world = *state;

        release(world, 400, 3);
        release(world, 1000, 1);
        wait_for(world, 500, 100, 1100, 2, 4);
        assert_int_equal(world->charged[1].total_ns, 4 * 500);
        assert_int_equal(world->charged[2].total_ns, 4 * 105);
        assert_int_equal(world->charged[2].count, 4);
        assert_int_equal(world->charged[3].total_ns, 0);
}

static void test_a_long_hold_outlasts_many_short_ones_in_the_log(void **state) {
        const uint64_t hold_ns = 1000000000, n_short = 4 * RELEASES_PER_LOCK;
        World *world = *state;

        release(world, hold_ns, 1);
        for (uint64_t i = 1; i <= n_short; i++)
                release(world, hold_ns + i, 2);
        assert_in_range(world->locks.n_releases, 1, RELEASES_PER_LOCK);
        wait_for(world, 0, 1, hold_ns + n_short, 2, 1);
        assert_in_range(world->charged[1].total_ns, hold_ns - 1, hold_ns + n_short);
        assert_int_equal(world->charged[1].total_ns + world->charged[2].total_ns, hold_ns + n_short + 4);
}

static void test_sums_past_the_limit_lose_detail_before_they_lose_time(void **state) {
        World *world = *state;
        uint64_t total_ns = 0;
        Charges charges;

        charges_init(&charges, &world->timelines.store, CHARGES_MAX);
        for (uint64_t i = 0; i < 2 * CHARGES_MAX; i++)
                assert_int_equal(charges_add(&charges, &(ChargeKey){ .address = i + 1, .peer = world->holders[1] },
                                             (ChargeSum){ 1, 10 }),
                                 i < CHARGES_MAX / 2 ? CHARGED_IN_FULL : CHARGED_COARSELY);
        TABLE_FOREACH(ChargeSum, sum, &charges.sums)
                total_ns += sum->total_ns;
        assert_int_equal(total_ns, 20 * CHARGES_MAX);

        for (uint32_t cpu = 1; cpu <= CHARGES_MAX / 2; cpu++)
                assert_int_equal(charges_add(&charges, &(ChargeKey){ .cpu = cpu }, (ChargeSum){ 1, 10 }),
                                 cpu < CHARGES_MAX / 2 ? CHARGED_COARSELY : CHARGED_NOT);
        charges_deinit(&charges);
}

static void test_kinds_and_owners_from_the_call_alone(void **state) {
        static const struct {
                uint32_t operation, flags, expected, words[WAIT_FUTEX_WORDS];
                LockGuess guess;
        } calls[] = {
                { FUTEX_WAIT_PRIVATE, 0, 2, { 2, 0, 77, 1, 0 }, { KIND_MUTEX, 77 } },
                { FUTEX_WAIT_PRIVATE, 0, 2, { 2, 0, 1, 0, 0 }, { KIND_MUTEX } }, /* malloc's, which has no owner */
                { FUTEX_WAIT, 0, FUTEX_WAITERS | 77, { FUTEX_WAITERS | 77 }, { KIND_MUTEX, 77 } },
                { FUTEX_LOCK_PI_PRIVATE, 0, 0, { FUTEX_WAITERS | 77 }, { KIND_MUTEX, 77 } },
                { GLIBC_BITSET, WAIT_HAS_TIMEOUT, 2, { 2, 0, 77, 1, 0 }, { KIND_MUTEX, 77 } },
                { GLIBC_BITSET, 0, 3, { 3, 1, 0, 0, 77 }, { KIND_RWLOCK, 77, 8 } },
                { GLIBC_BITSET, 0, 3, { 3, 0, 0, 77, 0 }, { KIND_RWLOCK, 77, 12 } },
                { GLIBC_BITSET, 0, 0, {}, { KIND_CONDVAR } },
                { GLIBC_BITSET, 0, 0, { 0, 2, 0 }, { KIND_SEMAPHORE } },
                { GLIBC_BITSET & ~FUTEX_PRIVATE_FLAG, 0, 0, { 0, 1, 128 }, { KIND_SEMAPHORE } },
                { FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, 77, { 77 }, { KIND_JOIN, 77 } },
                { FUTEX_WAIT_BITSET_PRIVATE, 0, 2, { 2, 0, 77, 1, 0 }, { KIND_MUTEX } }, /* Rust's, and its data */
                { FUTEX_WAIT_BITSET_PRIVATE, 0, UINT32_MAX, {}, { KIND_PARK } },
                { FUTEX_WAIT_PRIVATE, 0, 0, {}, { KIND_FUTEX } },
        };

        for (size_t i = 0; i < ELEMENTSOF(calls); i++) {
                struct wait wait = { .type = WAIT_FUTEX,
                                     .operation = calls[i].operation,
                                     .flags = calls[i].flags,
                                     .expected = calls[i].expected };

                memcpy(wait.words, calls[i].words, sizeof(wait.words));
                LockGuess guess = kind_guess(&wait);
                assert_memory_equal(&guess, &calls[i].guess, sizeof(guess));
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test_setup_teardown(test_a_wait_is_cut_at_each_release, world_new, world_free),
                cmocka_unit_test_setup_teardown(test_a_wait_counts_from_the_trace_and_by_its_weight, world_new,
                                                world_free),
                cmocka_unit_test_setup_teardown(test_a_long_hold_outlasts_many_short_ones_in_the_log, world_new,
                                                world_free),
                cmocka_unit_test_setup_teardown(test_sums_past_the_limit_lose_detail_before_they_lose_time, world_new,
                                                world_free),
                cmocka_unit_test(test_kinds_and_owners_from_the_call_alone),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
