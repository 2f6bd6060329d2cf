/* The window, its export and the access check, against plain sums over the same samples. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/keep/snapshot.h"
#include "proto/base/clock.h"
#include "tests/unit/dice.h"

#define N_CPUS 3
#define N_PROCESSES 6
#define N_FUNCTIONS 8
#define FREQUENCY 100
#define PERIOD_NS (NS_PER_SEC / FREQUENCY)
#define WINDOW_NS (10 * NS_PER_SEC)
#define START_NS (1000 * NS_PER_SEC)
#define UNIX_OFFSET_NS (1700000000 * NS_PER_SEC + 123456789)

/* Process i has PID 100 + i, is a child of process i / 2, and belongs to user i % 3. */
typedef struct Fact {
        uint64_t time_ns;
        uint32_t cpu, process;
        uint32_t function; /* in the kernel; 0 is user code */
} Fact;

typedef struct Rig {
        Timelines shared;
        Timeline window;
        ProcessRef processes[N_PROCESSES];
        CpuList cpus;
        ARRAY(Fact) facts;
        char name[32];
        Dice dice;
} Rig;

static const char *look_up(void *userdata, uint64_t address) {
        Rig *rig = userdata;

        snprintf(rig->name, sizeof(rig->name), "f%u+0x%x/0x1000", (unsigned) address >> 12, (unsigned) address & 0xfff);
        return rig->name;
}

static int setup(void **state) {
        static const EntryFormat format = {};
        Rig *rig = *state = calloc(1, sizeof(Rig));

        rig->dice = (Dice){ 7 };
        rig->shared = (Timelines){ STORE_INIT, SIZE_MAX, UNIX_OFFSET_NS, WINDOW_NS };
        rig->shared.store.kernel = (KernelNames){ look_up, rig };
        timeline_init(&rig->window, &rig->shared, &format, START_NS);
        for (uint32_t i = 0; i < N_PROCESSES; i++)
                rig->processes[i] =
                        store_add_process(&rig->shared.store, (StoredProcess){ .pid = 100 + i,
                                                                               .ppid = i ? 100 + i / 2 : 0,
                                                                               .parent = rig->processes[i / 2],
                                                                               .uid = i % 3,
                                                                               .owner = i % 3 });
        for (uint32_t cpu = 0; cpu < N_CPUS; cpu++)
                array_push(&rig->cpus, cpu);
        timeline_set_cpus(&rig->window, &rig->cpus);
        return 0;
}

/* Every test also shows that what leaves the window is freed and refunded. */
static int teardown(void **state) {
        Rig *rig = *state;

        timeline_deinit(&rig->window);
        for (size_t i = 0; i < N_PROCESSES; i++)
                store_unref_item(&rig->shared.store, ITEM_PROCESS, rig->processes[i]);

        int left = rig->shared.store.size_bytes != 0 || rig->shared.store.usage.n != 0;
        timelines_deinit(&rig->shared);
        array_deinit(&rig->cpus);
        array_deinit(&rig->facts);
        free(rig);
        return left;
}

static void add_fact(Rig *rig, Fact fact) {
        Store *store = &rig->shared.store;
        __u64 address = (fact.function << 12) + roll(&rig->dice, 0x1000);
        ThreadStack stack = { store_add_thread(store, rig->processes[fact.process], 100 + fact.process, ""),
                              store_add_kernel_stack(store, fact.process % 3, &address, fact.function != 0) };

        timeline_add(&rig->window, 0, &(Observation){ .time_ns = fact.time_ns, .cpu = fact.cpu, .stack = stack }, NULL);
        store_unref(store, stack);
        array_push(&rig->facts, fact);
}

static uint64_t tick(Rig *rig) {
        timeline_advance(&rig->window, rig->window.end_ns + PERIOD_NS);
        timeline_trim(&rig->window, rig->window.end_ns - WINDOW_NS);
        return rig->window.end_ns - 1;
}

/* Each CPU is busy at three ticks in four. */
static void run(Rig *rig, uint64_t seconds) {
        for (uint64_t n = 0; n < seconds * FREQUENCY; n++) {
                uint64_t time_ns = tick(rig);

                ARRAY_FOREACH(cpu, &rig->cpus)
                        if (roll(&rig->dice, 4))
                                add_fact(rig, (Fact){ time_ns, *cpu, roll(&rig->dice, N_PROCESSES),
                                                      roll(&rig->dice, N_FUNCTIONS) });
        }
}

static Snapshot *take_snapshot(Rig *rig, Range range) {
        Snapshot *snapshot = snapshot_new(&rig->window, range);

        snapshot_set_event(snapshot, 0, PROFILE_DEFAULT_EVENT, "nanoseconds", (Event){ .frequency = FREQUENCY },
                           PERIOD_NS);
        return snapshot;
}

static ProfileTotals totals_for(Rig *rig, uint32_t owner) {
        _cleanup_(snapshot_freep) Snapshot *snapshot =
                take_snapshot(rig, timeline_select(&rig->window, &(Query){}, rig->window.end_ns));
        _cleanup_(profile_freep) Profile *profile = snapshot_export(snapshot, &(Access){ owner }, &(Query){});

        return profile_totals(profile, 0);
}

static Query random_query(Dice *dice) {
        static const uint64_t steps[] = { 0, 1, 3 * NS_PER_SEC };
        Query query = { .step_ns = steps[roll(dice, 3)], .detail = roll(dice, DETAIL_ALL + 1) };
        char name[16];
        Error error;

        snprintf(name, sizeof(name), "f%u", roll(dice, N_FUNCTIONS));
        if (!roll(dice, 4))
                query_add(&query, FILTER_PID, 100 + roll(dice, N_PROCESSES), NULL, &error);
        if (!roll(dice, 4))
                query_add(&query, FILTER_TREE, 102, NULL, &error);
        if (!roll(dice, 4))
                query_add(&query, FILTER_CPU, roll(dice, N_CPUS), NULL, &error);
        if (!roll(dice, 4))
                query_add(&query, FILTER_SYM, 0, name, &error);
        query.user_only = !roll(dice, 8);
        return query;
}

static bool query_takes(const Query *query, const Fact *fact) {
        const Term *pid = array_last(&query->terms[FILTER_PID]), *sym = array_last(&query->terms[FILTER_SYM]);
        bool in_tree = fact->process == 2 || fact->process / 2 == 2;

        return (!pid || pid->number == 100 + fact->process) && (query->terms[FILTER_TREE].n == 0 || in_tree) &&
               (!sym || (fact->function && fact->function == strtoul(sym->text + 1, NULL, 10))) &&
               !(query->user_only && fact->function);
}

static ProfileTotals plain_sum(const Rig *rig, const Query *query, const Access *access, uint64_t start_ns,
                               uint64_t end_ns) {
        const Term *cpu = array_last(&query->terms[FILTER_CPU]);
        ProfileTotals sum = { .idle = (end_ns - start_ns) / PERIOD_NS * (cpu ? 1 : N_CPUS) };

        ARRAY_FOREACH(fact, &rig->facts) {
                if (fact->time_ns < start_ns || fact->time_ns >= end_ns || (cpu && cpu->number != fact->cpu))
                        continue;
                sum.idle--;
                if (access->owner != OWNER_ANY && access->owner != fact->process % 3)
                        sum.hidden++;
                else if (query_takes(query, fact))
                        ++*(fact->function ? &sum.kernel : &sum.user);
        }
        if (query_narrows(query))
                sum.idle = sum.hidden = 0;
        return sum;
}

static void test_any_selection_equals_a_plain_sum(void **state) {
        Rig *rig = *state;

        run(rig, 25);
        for (unsigned i = 0; i < 400; i++) {
                _cleanup_(query_deinit) Query query = random_query(&rig->dice);
                uid_t uid = roll(&rig->dice, 3);
                Access access = { uid ?: OWNER_ANY };
                uint64_t end_ns = rig->window.end_ns - roll(&rig->dice, 5 * FREQUENCY) * PERIOD_NS;
                uint64_t start_ns = end_ns - roll(&rig->dice, 5 * FREQUENCY) * PERIOD_NS, busy = 0;
                _cleanup_(snapshot_freep) Snapshot *snapshot = take_snapshot(rig, (Range){ start_ns, end_ns });
                _cleanup_(profile_freep) Profile *profile = snapshot_export(snapshot, &access, &query);
                ProfileTotals found = profile_totals(profile, 0),
                              wanted = plain_sum(rig, &query, &access, start_ns, end_ns);

                assert_int_equal(found.user, wanted.user);
                assert_int_equal(found.kernel, wanted.kernel);
                assert_int_equal(found.hidden, wanted.hidden);
                assert_int_equal(found.idle, wanted.idle);
                assert_int_equal(found.span.covered_ns, end_ns - start_ns);
                ARRAY_FOREACH(total, &profile->cpus)
                        busy += total->user + total->kernel;
                assert_int_equal(busy, wanted.user + wanted.kernel);
                for (ProcessId id = 1; uid && id < profile_end(profile, ROW_PROCESS); id++)
                        assert_int_equal(profile_process(profile, id)->owner, uid);
        }
}

static void test_memory_stays_flat(void **state) {
        Rig *rig = *state;

        run(rig, 20);

        size_t size = rig->shared.store.size_bytes;
        run(rig, 100);
        assert_in_range(rig->shared.store.size_bytes, size * 9 / 10, size * 11 / 10);
        assert_int_equal(totals_for(rig, OWNER_ANY).span.covered_ns, WINDOW_NS);
}

static void test_time_not_sampled_is_not_idle(void **state) {
        Rig *rig = *state;

        timeline_advance(&rig->window, START_NS + 2 * NS_PER_SEC);
        rig->window.end_ns = START_NS + 5 * NS_PER_SEC;
        rig->cpus.n = 1;
        timeline_set_cpus(&rig->window, &rig->cpus);
        timeline_advance(&rig->window, START_NS + 6 * NS_PER_SEC);
        /* Noticed at the end, and more than the last second can hold. */
        timeline_add_loss(&rig->window, rig->window.end_ns - 1, (LossEntry){ .cause = LOSS_BUFFER, .count = 150 });

        ProfileTotals totals = totals_for(rig, OWNER_ANY);
        assert_int_equal(totals.span.covered_ns, 3 * NS_PER_SEC);
        assert_int_equal(totals.lost, 150);
        assert_int_equal(totals.idle, (2 * N_CPUS + 1) * FREQUENCY - 150);
}

static void test_the_size_limit_counts_what_it_drops(void **state) {
        Rig *rig = *state;
        uint64_t n_own = 0;

        rig->shared.max_bytes = 64 * KIB;
        run(rig, 10);

        ProfileTotals totals = totals_for(rig, OWNER_ANY), own = totals_for(rig, 1);
        assert_in_range(rig->shared.store.size_bytes, 1, 64 * KIB);
        assert_in_range(totals.user + totals.kernel, 1, rig->facts.n / 2);
        assert_int_equal(totals.user + totals.kernel + totals.span.lost[LOSS_MEMORY], rig->facts.n);

        /* A user's rate stays true for the seconds that are left: three ticks in four, of which a third are theirs. */
        ARRAY_FOREACH(fact, &rig->facts)
                n_own += fact->process % 3 == 1;
        assert_int_equal(own.user + own.kernel + own.lost, n_own);
        assert_in_range((own.user + own.kernel) * 100 * PERIOD_NS / (N_CPUS * own.span.covered_ns), 22, 28);
}

/* Each of user 1's samples is of a new process with a long command line. Some of those live on. */
static void flood(Rig *rig, size_t n_living) {
        _cleanup_(array_cleanup) ARRAY(ProcessRef) living = {};
        Store *store = &rig->shared.store;
        char cmdline[4 * KIB] = "";

        rig->shared.max_bytes = 256 * KIB;
        memset(cmdline, 'x', sizeof(cmdline) - 1);
        for (uint32_t pid = 1000; pid < 1000 + 10 * FREQUENCY; pid++) {
                uint64_t time_ns = tick(rig);
                ProcessRef process = store_add_process(
                        store, (StoredProcess){ .pid = pid, .uid = 1, .owner = 1, .cmdline = cmdline });

                process = EXCHANGE(rig->processes[1], process);
                if (living.n < n_living)
                        array_push(&living, process);
                else
                        store_unref_item(store, ITEM_PROCESS, process);
                add_fact(rig, (Fact){ time_ns, 0, 1 });
                add_fact(rig, (Fact){ time_ns, 1, 2, roll(&rig->dice, N_FUNCTIONS) });
        }

        ProfileTotals flooder = totals_for(rig, 1), other = totals_for(rig, 2);
        assert_in_range(flooder.lost, 9 * FREQUENCY, 10 * FREQUENCY);
        assert_int_equal(flooder.user + flooder.lost, 10 * FREQUENCY);
        assert_int_equal(other.user + other.kernel, 10 * FREQUENCY);
        assert_int_equal(other.hidden, 10 * FREQUENCY);
        assert_int_equal(other.lost, 0);
        assert_int_equal(other.span.covered_ns, WINDOW_NS);
        ARRAY_FOREACH(process, &living)
                store_unref_item(store, ITEM_PROCESS, *process);
}

static void test_only_the_user_over_their_share_loses(void **state) {
        flood(*state, 0);
        assert_in_range(((Rig *) *state)->shared.store.size_bytes, 1, 256 * KIB);
}

static void test_memory_that_cannot_be_shed_costs_others_nothing(void **state) {
        flood(*state, 500);
}

static void test_a_snapshot_outlasts_every_change(void **state) {
        Rig *rig = *state;

        run(rig, 5);

        size_t n_facts = rig->facts.n;
        Snapshot *first = take_snapshot(rig, (Range){ START_NS, UINT64_MAX / 2 }),
                 *second = take_snapshot(rig, first->range);
        store_rename_process(&rig->shared.store, rig->processes[3], (StoredProcess){ .name = "renamed" });
        rig->shared.max_bytes = 16 * KIB;
        run(rig, 20);
        snapshot_free(second);

        _cleanup_(profile_freep) Profile *profile = snapshot_export(first, &ACCESS_ALL, &(Query){});
        ProfileTotals totals = profile_totals(profile, 0);
        snapshot_free(first);
        assert_int_equal(totals.user + totals.kernel, n_facts);
        assert_int_equal(totals.lost, 0);
        assert_int_equal(profile_end(profile, ROW_SYMBOL), N_FUNCTIONS);
        assert_int_equal(pool_find(&profile->rows[ROW_STRING], "renamed", strlen("renamed")), 0);
}

/* As that of a write to a disk that hangs, while other snapshots come and go. */
static void test_a_snapshot_keeps_only_what_it_has(void **state) {
        Rig *rig = *state;

        run(rig, 1);

        _cleanup_(snapshot_freep) Snapshot *old = take_snapshot(rig, (Range){ START_NS, rig->window.end_ns });
        const Pool *stacks = &old->items[ITEM_KERNEL_STACK];
        for (unsigned i = 0; i < 4; i++) {
                _cleanup_(snapshot_freep) Snapshot *newer = i % 2 ? take_snapshot(rig, old->range) : NULL;

                run(rig, 15);
        }
        assert_in_range(stacks->blocks.n, 1, pool_end(stacks));
}

static void test_a_subscriber_hears_of_each_shed_sample_once(void **state) {
        Rig *rig = *state;
        uint64_t read_ns = START_NS + 10 * PERIOD_NS;

        for (unsigned i = 0; i < 30; i++) {
                add_fact(rig, (Fact){ tick(rig), 0, 1 });
                if (rig->window.end_ns == read_ns)
                        snapshot_free(take_snapshot(rig, (Range){ START_NS, read_ns }));
        }
        rig->shared.max_bytes = 1;
        add_fact(rig, (Fact){ tick(rig), 0, 1 });

        _cleanup_(snapshot_freep) Snapshot *rest = take_snapshot(rig, (Range){ read_ns, rig->window.end_ns });
        _cleanup_(profile_freep) Profile *profile = snapshot_export(rest, &ACCESS_ALL, &(Query){});
        assert_int_equal(profile_totals(profile, 0).lost, 21);
}

static void test_endless_generations_are_not_kept(void **state) {
        Rig *rig = *state;
        Store *store = &rig->shared.store;

        for (uint32_t pid = 1000; pid < 11000; pid++)
                store_unref_item(
                        store, ITEM_PROCESS,
                        EXCHANGE(rig->processes[5],
                                 store_add_process(store, (StoredProcess){ .pid = pid, .parent = rig->processes[5] })));
        assert_in_range(pool_end(&store->items[ITEM_PROCESS]), 1, N_PROCESSES + PROFILE_ANCESTORS_MAX);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test_setup_teardown(test_any_selection_equals_a_plain_sum, setup, teardown),
                cmocka_unit_test_setup_teardown(test_memory_stays_flat, setup, teardown),
                cmocka_unit_test_setup_teardown(test_time_not_sampled_is_not_idle, setup, teardown),
                cmocka_unit_test_setup_teardown(test_the_size_limit_counts_what_it_drops, setup, teardown),
                cmocka_unit_test_setup_teardown(test_only_the_user_over_their_share_loses, setup, teardown),
                cmocka_unit_test_setup_teardown(test_memory_that_cannot_be_shed_costs_others_nothing, setup, teardown),
                cmocka_unit_test_setup_teardown(test_a_snapshot_outlasts_every_change, setup, teardown),
                cmocka_unit_test_setup_teardown(test_a_snapshot_keeps_only_what_it_has, setup, teardown),
                cmocka_unit_test_setup_teardown(test_a_subscriber_hears_of_each_shed_sample_once, setup, teardown),
                cmocka_unit_test_setup_teardown(test_endless_generations_are_not_kept, setup, teardown),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
