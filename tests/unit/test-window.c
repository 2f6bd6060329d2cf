/* The window, its export and the access check, against plain sums over the same samples. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/keep/window.h"
#include "daemon/serve/access.h"
#include "proto/base/clock.h"
#include "tests/unit/dice.h"

#define N_CPUS 3
#define N_PROCESSES 6
#define N_FUNCTIONS 8
#define FREQUENCY 100
#define PERIOD_NS (NS_PER_SEC / FREQUENCY)
#define START_NS (1000 * NS_PER_SEC)
#define UNIX_OFFSET_NS (1700000000 * NS_PER_SEC + 123456789)

/* Process i has PID 100 + i, is a child of process i / 2, and belongs to user i % 3. */
typedef struct Fact {
        uint64_t time_ns;
        uint32_t cpu, process;
        uint32_t function; /* in the kernel; 0 is user code */
} Fact;

typedef struct Rig {
        Store store;
        Window window;
        Image *images[N_PROCESSES];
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
        Rig *rig = *state = calloc(1, sizeof(Rig));

        rig->dice = (Dice){ 7 };
        rig->store.kernel = (KernelNames){ look_up, rig };
        rig->window = (Window){ &rig->store, FREQUENCY, 10 * NS_PER_SEC, SIZE_MAX, .unix_offset_ns = UNIX_OFFSET_NS };
        window_reset(&rig->window, START_NS);
        for (uint32_t i = 0; i < N_PROCESSES; i++)
                rig->images[i] = image_new(&rig->store, &(Image){ .pid = 100 + i,
                                                                  .ppid = i ? 100 + i / 2 : 0,
                                                                  .parent = i ? rig->images[i / 2] : NULL,
                                                                  .standing = { i % 3, i % 3 } });
        for (uint32_t cpu = 0; cpu < N_CPUS; cpu++)
                array_push(&rig->cpus, cpu);
        return 0;
}

/* Every test also shows that what leaves the window is freed. */
static int teardown(void **state) {
        Rig *rig = *state;

        window_deinit(&rig->window);
        for (size_t i = 0; i < N_PROCESSES; i++)
                image_unref(&rig->store, rig->images[i]);

        int left = store_size_bytes(&rig->store) != 0;
        store_deinit(&rig->store);
        array_deinit(&rig->cpus);
        array_deinit(&rig->facts);
        free(rig);
        return left;
}

static void add_fact(Rig *rig, Fact fact) {
        Image *image = rig->images[fact.process];
        __u64 address = (fact.function << 12) + roll(&rig->dice, 0x1000);
        Observation observation = {
                .time_ns = fact.time_ns,
                .cpu = fact.cpu,
                .actor = store_add_actor(&rig->store, &(Actor){ image, image->pid, image->standing }),
                .kernel_stack = store_add_kernel_stack(&rig->store, &address, fact.function != 0),
        };

        window_add(&rig->window, &observation);
        store_unref(&rig->store, &observation);
        array_push(&rig->facts, fact);
}

/* Each CPU is busy at three ticks in four. */
static void run(Rig *rig, uint64_t seconds) {
        for (uint64_t tick = 0; tick < seconds * FREQUENCY; tick++) {
                uint64_t time_ns = rig->window.end_ns;

                window_advance(&rig->window, time_ns + PERIOD_NS, &rig->cpus);
                ARRAY_FOREACH(cpu, &rig->cpus)
                        if (roll(&rig->dice, 4))
                                add_fact(rig, (Fact){ time_ns + PERIOD_NS - 1, *cpu, roll(&rig->dice, N_PROCESSES),
                                                      roll(&rig->dice, N_FUNCTIONS) });
        }
}

static ProfileTotals whole_totals(const Rig *rig) {
        const Window *window = &rig->window;
        _cleanup_(profile_freep) Profile *profile =
                window_export(window, window_start_ns(window, window->end_ns), window->end_ns, 0, 0);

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
                if (!access->sees_all && access->uid != fact->process % 3)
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
                Access access = { uid, uid == 0 };
                uint64_t end_ns = rig->window.end_ns - roll(&rig->dice, 5 * FREQUENCY) * PERIOD_NS;
                uint64_t start_ns = end_ns - roll(&rig->dice, 5 * FREQUENCY) * PERIOD_NS, busy = 0;
                _cleanup_(profile_freep) Profile *profile = access_select(
                        &access,
                        window_export(&rig->window, start_ns, end_ns, query.step_ns, access_detail(&access, &query)),
                        &query);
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

        size_t size = window_size_bytes(&rig->window);
        run(rig, 100);
        assert_in_range(window_size_bytes(&rig->window), size * 9 / 10, size * 11 / 10);
        assert_int_equal(whole_totals(rig).span.covered_ns, 10 * NS_PER_SEC);
}

static void test_time_not_sampled_is_not_idle(void **state) {
        Rig *rig = *state;

        window_advance(&rig->window, START_NS + 2 * NS_PER_SEC, &rig->cpus);
        window_advance(&rig->window, START_NS + 5 * NS_PER_SEC, NULL);
        rig->cpus.n = 1;
        window_advance(&rig->window, START_NS + 6 * NS_PER_SEC, &rig->cpus);
        /* Noticed at the end, and more than the last second can hold. */
        window_add_loss(&rig->window, rig->window.end_ns - 1, 0, LOSS_BUFFER, 150);

        ProfileTotals totals = whole_totals(rig);
        assert_int_equal(totals.span.covered_ns, 3 * NS_PER_SEC);
        assert_int_equal(totals.lost, 150);
        assert_int_equal(totals.idle, (2 * N_CPUS + 1) * FREQUENCY - 150);
}

static void test_the_size_limit_counts_what_it_drops(void **state) {
        Rig *rig = *state;

        rig->window.max_bytes = 64 * KIB;
        run(rig, 10);

        ProfileTotals totals = whole_totals(rig);
        uint64_t kept = totals.user + totals.kernel;
        assert_in_range(window_size_bytes(&rig->window), 1, 64 * KIB);
        assert_in_range(kept, 1, rig->facts.n / 2);
        assert_int_equal(kept + totals.span.lost[LOSS_MEMORY], rig->facts.n);
        assert_in_range(kept * 100 * PERIOD_NS / (N_CPUS * totals.span.covered_ns), 70, 80);
}

static void test_endless_generations_are_not_kept(void **state) {
        Rig *rig = *state;

        for (unsigned i = 0; i < 10000; i++)
                image_unref(&rig->store,
                            EXCHANGE(rig->images[5], image_new(&rig->store, &(Image){ .parent = rig->images[5] })));
        assert_in_range(rig->store.n_images, 1, N_PROCESSES + PROFILE_ANCESTORS_MAX);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test_setup_teardown(test_any_selection_equals_a_plain_sum, setup, teardown),
                cmocka_unit_test_setup_teardown(test_memory_stays_flat, setup, teardown),
                cmocka_unit_test_setup_teardown(test_time_not_sampled_is_not_idle, setup, teardown),
                cmocka_unit_test_setup_teardown(test_the_size_limit_counts_what_it_drops, setup, teardown),
                cmocka_unit_test_setup_teardown(test_endless_generations_are_not_kept, setup, teardown),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
