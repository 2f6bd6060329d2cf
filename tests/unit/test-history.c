/* History on a made-up timeline, held against a naive sum of the same samples. */
#include <fcntl.h>
#include <ftw.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "daemon/keep/history/coarsen.h"
#include "daemon/keep/history/history-query.h"
#include "daemon/keep/history/slice.h"
#include "daemon/keep/history/thin.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/model/profile-select.h"

#define MINUTE 60
#define HOUR 3600
#define DAY 86400
#define MIDNIGHT 1772323200
#define PROCESSES 6
#define FUNCTIONS 5

static const char *const programs[] = { "db", "web", "backup" };
static const char *const functions[FUNCTIONS] = { "parse", "plan", "sort", "hash", "send" };

/* One sample. Its process decides its PID, owner, program and unit. */
typedef struct Tick {
        uint64_t second;
        uint32_t process, function;
        bool in_kernel;
} Tick;

typedef struct World {
        char folder[64];
        HistoryDir dir;
        Retention retention;
        ARRAY(Tick) ticks;
        ARRAY(uint64_t) seconds; /* those that were sampled */
        Profile *unsaved;
} World;

static uint64_t ns(uint64_t seconds) {
        return seconds * NS_PER_SEC;
}

static uint32_t draw(uint64_t n) {
        return (uint32_t) ((uint64_t) lrand48() % n);
}

static StackId add_stack(Profile *profile, const char *name) {
        Symbol symbol = { .name = profile_add_string(profile, name) };
        FrameId frame = profile_add_row(profile, ROW_FRAME,
                                        &(Frame){ .symbol = profile_add_row(profile, ROW_SYMBOL, &symbol) });

        return profile_add_stack(profile, &frame, 1);
}

static ProcessId add_process(Profile *profile, uint32_t pid, ProcessId parent, const char *program) {
        Process process = { .pid = pid, .parent = parent, .uid = pid % 2, .owner = pid % 2 };

        process.ppid = profile_process(profile, parent)->pid;
        process.name = process.unit = process.cgroup = profile_add_string(profile, program);
        process.cmdline = profile_add_string(profile, "--password secret");
        return profile_add_row(profile, ROW_PROCESS, &process);
}

static void add_sample(Profile *profile, Sample sample, ProcessId process) {
        Thread thread = { .process = process, .tid = 7, .comm = profile_process(profile, process)->name };

        sample.thread = profile_add_row(profile, ROW_THREAD, &thread);
        sample.value = sample.count * 10 * NS_PER_MSEC;
        sample.cpu = PROFILE_CPU_ANY;
        profile_add_sample(profile, &sample);
}

static void sample_second(World *world, uint64_t second) {
        Profile *profile = world->unsaved = world->unsaved ?: profile_new(0);

        profile->start_ns = profile->start_ns ?: ns(second);
        profile->end_ns = ns(second + 1);
        profile_add_span(profile, &(Span){ ns(second), ns(second + 1), NS_PER_SEC, .load_ns = ns(2) });
        array_push(&world->seconds, second);
        for (uint32_t n = 1 + draw(2); n > 0; n--) {
                Tick tick = { second, draw(PROCESSES), draw(FUNCTIONS), draw(3) == 0 };
                Sample sample = { .time_ns = ns(second), .count = 1 };

                sample.user_stack = add_stack(profile, functions[tick.function]);
                sample.kernel_stack = tick.in_kernel ? add_stack(profile, "vfs_read") : 0;
                add_sample(profile, sample, add_process(profile, 100 + tick.process, 0, programs[tick.process % 3]));
                array_push(&world->ticks, tick);
        }
}

static void save(World *world) {
        _cleanup_(profile_freep) Profile *seconds = TAKE_PTR(world->unsaved);
        Error error;

        if (!seconds)
                return;

        _cleanup_(profile_freep) Profile *slice = profile_select(seconds, &(Query){});
        assert_int_equal(history_dir_append(&world->dir, slice, &world->retention, &error), 0);
        assert_int_equal(history_dir_roll_up(&world->dir, &world->retention, &error), 0);
        history_dir_expire(&world->dir, &world->retention, slice->end_ns);
}

static void run(World *world, uint64_t since, uint64_t until) {
        for (uint64_t second = since; second < until; second++) {
                sample_second(world, second);
                if ((second + 1) % 10 == 0)
                        save(world);
        }
}

static void restart(World *world) {
        Error error;

        save(world);
        history_dir_close(&world->dir);
        assert_int_equal(history_dir_open(&world->dir, world->folder, &error), 0);
}

static int set_up(void **state) {
        World *world = *state = memory_new(World, 1);

        /* In memory, as each of thousands of slices is synced. */
        *world = (World){ "/dev/shm/cpuprof-XXXXXX", HISTORY_DIR_INIT, { ns(7) * DAY, 512 * MIB } };
        assert_non_null(mkdtemp(world->folder));
        restart(world);
        srand48(1);
        return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
        return remove(path);
}

static int tear_down(void **state) {
        _cleanup_free_ World *world = *state;

        history_dir_close(&world->dir);
        profile_free(world->unsaved);
        array_deinit(&world->ticks);
        array_deinit(&world->seconds);
        return nftw(world->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static Profile *ask(World *world, uint64_t since, uint64_t until, const Query *query) {
        HistoryQuery asked = { query ?: &(Query){}, ns(since), ns(until), world->unsaved };
        Profile *profile = NULL;
        Error error;

        assert_int_equal(history_query_run(&asked, &world->dir, &profile, &error), 0);
        return profile;
}

static bool warns(const Profile *profile, const char *code) {
        for (uint32_t id = 1; id < profile_end(profile, ROW_WARNING); id++)
                if (strcmp(profile_string(profile, profile_warning(profile, id)->code), code) == 0)
                        return true;
        return false;
}

static uint64_t count_of(const Profile *profile) {
        ProfileTotals totals = profile_totals(profile, 0);

        return totals.user + totals.kernel;
}

static bool is_selected(const Tick *tick, const Query *query) {
        const Term *pid = array_last(&query->terms[FILTER_PID]), *uid = array_last(&query->terms[FILTER_UID]);
        const Term *unit = array_last(&query->terms[FILTER_UNIT]), *sym = array_last(&query->terms[FILTER_SYM]);

        return (!pid || pid->number == 100 + tick->process) && (!uid || uid->number == tick->process % 2) &&
               (!unit || strcmp(unit->text, programs[tick->process % 3]) == 0) &&
               (!sym || strcmp(sym->text, functions[tick->function]) == 0) && (tick->in_kernel || !query->kernel_only);
}

static uint32_t function_of(const Profile *profile, const Sample *sample) {
        const char *name = profile_frame_name(profile, profile_stack(profile, sample->user_stack).frames[0]);
        uint32_t function = 0;

        while (strcmp(functions[function], name) != 0)
                function++;
        return function;
}

/* Each span must hold exactly the samples of the times that it states, and the spans together those of the range. */
static void assert_naive_sum(const World *world, const Profile *profile, const Query *query) {
        uint64_t expected = 0;

        ARRAY_FOREACH(span, &profile->spans) {
                int64_t balance[PROCESSES][FUNCTIONS][2] = {};
                uint64_t covered_ns = 0;

                ARRAY_FOREACH(tick, &world->ticks)
                        if (ns(tick->second) >= span->start_ns && ns(tick->second) < span->end_ns)
                                balance[tick->process][tick->function][tick->in_kernel] += is_selected(tick, query);
                ARRAY_FOREACH(sample, &profile->samples)
                        if (sample->time_ns == span->start_ns)
                                balance[profile_thread_process(profile, sample->thread)->pid - 100]
                                       [function_of(profile, sample)][!!sample->kernel_stack] -=
                                        (int64_t) sample->count;
                assert_memory_equal(balance, (__typeof__(balance)){}, sizeof(balance));

                ARRAY_FOREACH(second, &world->seconds)
                        covered_ns += ns(*second) >= span->start_ns && ns(*second) < span->end_ns ? NS_PER_SEC : 0;
                assert_int_equal(span->covered_ns, covered_ns);
                assert_int_equal(span->load_ns, 2 * covered_ns);
        }
        ARRAY_FOREACH(tick, &world->ticks)
                expected += ns(tick->second) >= profile->start_ns && ns(tick->second) < profile->end_ns &&
                            is_selected(tick, query);
        assert_int_equal(count_of(profile), expected);
}

static void draw_query(Query *query) {
        static const uint64_t steps[] = { 0, 0, 0, 10, MINUTE, 7 * MINUTE, HOUR };
        Error error;

        query->step_ns = ns(steps[draw(ELEMENTSOF(steps))]);
        query->kernel_only = draw(5) == 0;
        if (draw(4) == 0)
                query_add(query, FILTER_PID, 100 + draw(PROCESSES), NULL, &error);
        if (draw(4) == 0)
                query_add(query, FILTER_UID, draw(2), NULL, &error);
        if (draw(4) == 0)
                query_add(query, FILTER_UNIT, 0, programs[draw(3)], &error);
        if (draw(4) == 0)
                query_add(query, FILTER_SYM, 0, functions[draw(FUNCTIONS)], &error);
}

static void test_any_selection_equals_the_naive_sum(void **state) {
        World *world = *state;
        uint64_t now = MIDNIGHT;

        while (now < MIDNIGHT + 3 * DAY) {
                restart(world);
                uint64_t since = now + (draw(3) ? draw(MINUTE) : draw(9 * HOUR));
                now = since + 1 + draw(8 * MINUTE);
                run(world, since, now);
        }
        run(world, now, now + 3);
        now += 3;
        for (unsigned level = 0; level < LEVELS; level++)
                assert_true(world->dir.catalog.levels[level].n > 0);

        for (int round = 0; round < 300; round++) {
                _cleanup_(query_deinit) Query query = {};
                uint64_t age = 1 + draw(world->seconds.n) / (1 + draw(2) * 30);
                uint64_t since = world->seconds.items[world->seconds.n - age];
                uint64_t until = draw(4) ? MIN(now, since + 1 + draw(UINT64_C(1) << draw(19))) : now;

                draw_query(&query);
                _cleanup_(profile_freep) Profile *profile = ask(world, since, until, &query);
                assert_in_range(profile->start_ns, ns(since) - profile->resolution_ns, ns(since));
                assert_in_range(profile->end_ns, ns(until), ns(until) + profile->resolution_ns);
                assert_true(profile->resolution_ns <= ns(10 * MINUTE));
                assert_int_equal(profile_end(profile, ROW_WARNING), 1);
                assert_naive_sum(world, profile, &query);
        }
}

static void test_older_slices_are_coarser(void **state) {
        static const uint64_t ages[] = { 30 * MINUTE, 3 * HOUR, 2 * DAY }, resolutions[] = { 10, MINUTE, 10 * MINUTE };
        World *world = *state;

        run(world, MIDNIGHT, MIDNIGHT + 10 * MINUTE);
        for (size_t i = 0; i < ELEMENTSOF(ages); i++) {
                run(world, MIDNIGHT + ages[i], MIDNIGHT + ages[i] + 10);

                _cleanup_(profile_freep) Profile *profile = ask(world, MIDNIGHT + 2, MIDNIGHT + 3, NULL);
                assert_int_equal(profile->resolution_ns, ns(resolutions[i]));
                assert_int_equal(profile->start_ns, ns(MIDNIGHT));
                assert_int_equal(profile->end_ns, ns(MIDNIGHT + resolutions[i]));
        }
}

static void test_age_limit(void **state) {
        World *world = *state;

        world->retention.max_age_ns = ns(5 * MINUTE);
        run(world, MIDNIGHT, MIDNIGHT + 1030);
        restart(world);
        assert_int_equal(catalog_summarize(&world->dir.catalog).start_ns, ns(MIDNIGHT + 720));

        _cleanup_(profile_freep) Profile *profile = ask(world, 1, MIDNIGHT + 1030, NULL);
        assert_int_equal(profile->start_ns, ns(MIDNIGHT + 720));
        assert_naive_sum(world, profile, &(Query){});
}

static void test_size_limit_costs_detail_before_time(void **state) {
        World *world = *state;

        world->retention.max_size_bytes = 128 * KIB;
        run(world, MIDNIGHT, MIDNIGHT + HOUR + 30);
        restart(world);
        assert_in_range(catalog_summarize(&world->dir.catalog).size_bytes, 120 * KIB, 128 * KIB);

        _cleanup_(profile_freep) Profile *all = ask(world, MIDNIGHT, MIDNIGHT + HOUR + 30, NULL);
        assert_int_equal(count_of(all), world->ticks.n);

        world->retention.max_size_bytes = 8 * KIB;
        run(world, MIDNIGHT + HOUR + 30, MIDNIGHT + HOUR + 200);
        assert_int_equal(catalog_summarize(&world->dir.catalog).size_bytes, 8 * KIB);

        _cleanup_(profile_freep) Profile *rest = ask(world, MIDNIGHT, MIDNIGHT + HOUR + 200, NULL);
        assert_true(rest->start_ns > ns(MIDNIGHT + HOUR));
        assert_naive_sum(world, rest, &(Query){});
}

static void test_a_clock_set_back_loses_and_doubles_nothing(void **state) {
        World *world = *state;

        run(world, MIDNIGHT, MIDNIGHT + 1205);
        save(world);
        run(world, MIDNIGHT + 1203, MIDNIGHT + 1500);
        run(world, MIDNIGHT + 333, MIDNIGHT + HOUR + 5);
        history_dir_expire(&world->dir, &world->retention, ns(MIDNIGHT + 2 * DAY));

        _cleanup_(profile_freep) Profile *profile = ask(world, MIDNIGHT, MIDNIGHT + DAY, NULL);
        assert_int_equal(count_of(profile), world->ticks.n);
        assert_int_equal(profile_totals(profile, 0).span.covered_ns, ns(world->seconds.n));
        assert_true(warns(profile, "clock-step"));
}

static int open_slice(const World *world, unsigned level, size_t position) {
        char name[SLICE_NAME_MAX_BYTES];
        int fd = openat(world->dir.dir_fd, slice_name(&world->dir.catalog.levels[level].items[position], name), O_RDWR);

        assert_true(fd >= 0);
        return fd;
}

static void flip_bit(int fd, off_t offset) {
        char byte;

        assert_int_equal(pread(fd, &byte, 1, offset), 1);
        byte ^= 0x01;
        assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
}

static void test_no_damaged_byte_changes_an_answer_unnoticed(void **state) {
        World *world = *state;

        run(world, MIDNIGHT, MIDNIGHT + 10);

        _cleanup_close_ int fd = open_slice(world, 0, 0);
        for (off_t offset = lseek(fd, 0, SEEK_END); offset-- > 0; flip_bit(fd, offset)) {
                _cleanup_(profile_freep) Profile *profile = NULL;

                flip_bit(fd, offset);
                if (slice_read(world->dir.dir_fd, world->dir.catalog.levels[0].items, PART_FULL, &profile) == 0)
                        assert_naive_sum(world, profile, &(Query){});
        }
}

static void test_a_damaged_slice_is_a_gap_unless_another_holds_it(void **state) {
        World *world = *state;

        run(world, MIDNIGHT, MIDNIGHT + 9 * MINUTE + 30);

        _cleanup_close_ int summed = open_slice(world, 1, 2), alone = open_slice(world, 0, 9 * 6 + 1);
        flip_bit(summed, 100);
        assert_int_equal(ftruncate(alone, 100), 0);
        run(world, MIDNIGHT + 9 * MINUTE + 30, MIDNIGHT + 10 * MINUTE);

        _cleanup_(profile_freep) Profile *fine = ask(world, MIDNIGHT, MIDNIGHT + 10 * MINUTE, NULL);
        assert_true(warns(fine, "history-damaged"));
        assert_int_equal(profile_totals(fine, 0).span.covered_ns, ns(590));

        history_dir_expire(&world->dir, &world->retention, ns(MIDNIGHT + 2 * DAY));
        _cleanup_(profile_freep) Profile *coarse = ask(world, MIDNIGHT, MIDNIGHT + 10 * MINUTE, NULL);
        assert_int_equal(coarse->resolution_ns, ns(10 * MINUTE));
        assert_int_equal(count_of(coarse), count_of(fine));
}

static void test_one_daemon_at_a_time(void **state) {
        _cleanup_(history_dir_close) HistoryDir second = HISTORY_DIR_INIT;
        World *world = *state;
        Error error;

        assert_int_equal(history_dir_open(&second, world->folder, &error), -EBUSY);
        history_dir_close(&world->dir);
        assert_int_equal(history_dir_open(&second, world->folder, &error), 0);
}

static uint64_t count_selected(const Profile *profile, Filter filter, uint32_t number, const char *text) {
        _cleanup_(query_deinit) Query query = {};
        Error error;

        query_add(&query, filter, number, text, &error);

        _cleanup_(profile_freep) Profile *selected = profile_select(profile, &query);
        return count_of(selected);
}

static void test_coarsening_keeps_owner_program_and_tree(void **state) {
        _cleanup_(profile_freep) Profile *storm = profile_new(0);
        ProcessId make = add_process(storm, 10, 0, "make");
        Sample sample = { .user_stack = add_stack(storm, "main"), .count = 1 };

        for (uint32_t pid = 1000; pid < 3000; pid++)
                add_sample(storm, sample, add_process(storm, pid, add_process(storm, pid + 5000, make, "gcc"), "cc1"));
        sample.count = 50;
        add_sample(storm, sample, add_process(storm, 20, 0, "db"));

        profile_coarsen(storm, 8, false);
        assert_in_range(profile_end(storm, ROW_PROCESS), 4, 8);
        assert_int_equal(count_selected(storm, FILTER_PROCESS, 0, "cc1"), 2000);
        assert_int_equal(count_selected(storm, FILTER_CGROUP, 0, "cc1"), 2000);
        assert_int_equal(count_selected(storm, FILTER_UNIT, 0, "cc1"), 2000);
        assert_int_equal(count_selected(storm, FILTER_TREE, 10, NULL), 2000);
        assert_int_equal(count_selected(storm, FILTER_PID, 20, NULL), 50);
        assert_int_equal(count_selected(storm, FILTER_UID, 1, NULL), 1000);
        for (ProcessId id = 1; id < profile_end(storm, ROW_PROCESS); id++) {
                assert_int_equal(profile_process(storm, id)->owner, profile_process(storm, id)->uid);
                assert_int_equal(profile_process(storm, id)->cmdline, 0);
        }
}

static void test_no_file_holds_a_command_line(void **state) {
        World *world = *state;

        run(world, MIDNIGHT, MIDNIGHT + 70);
        assert_true(world->dir.catalog.levels[1].n > 0);
        CATALOG_FOREACH(slice, &world->dir.catalog) {
                _cleanup_(profile_freep) Profile *profile = NULL;

                assert_int_equal(slice_read(world->dir.dir_fd, slice, PART_FULL, &profile), 0);
                for (StringId id = 1; id < profile_end(profile, ROW_STRING); id++)
                        assert_null(strstr(profile_string(profile, id), "secret"));
        }
}

static void test_a_pid_that_was_merged_away_is_an_error(void **state) {
        _cleanup_(query_deinit) Query query = {};
        World *world = *state;
        Profile *profile;
        Error error;

        sample_second(world, MIDNIGHT);
        for (uint32_t pid = 1000; pid < 4000; pid++)
                add_sample(world->unsaved, (Sample){ .time_ns = ns(MIDNIGHT), .count = 1 },
                           add_process(world->unsaved, pid, 0, "true"));
        save(world);
        query_add(&query, FILTER_PID, 3999, NULL, &error);
        assert_int_equal(
                history_query_run(&(HistoryQuery){ &query, 1, ns(MIDNIGHT + 1) }, &world->dir, &profile, &error),
                -EOPNOTSUPP);
        assert_non_null(strstr(error.message, "--process"));
}

static void test_thinning_keeps_totals_and_favours_no_function(void **state) {
        _cleanup_(profile_freep) Profile *full = profile_new(0);
        ProcessId large = add_process(full, 1, 0, "large"), small = add_process(full, 2, 0, "small");
        double mean = 0;

        add_sample(full, (Sample){ .user_stack = add_stack(full, "hot"), .count = 5000 }, large);
        for (uint32_t i = 0; i < 3000; i++) {
                _cleanup_free_ char *name = string_format("%s%u", draw(10) ? "cold" : "wanted", i);

                add_sample(full, (Sample){ .user_stack = add_stack(full, name), .count = 1 + draw(9) },
                           i % 100 ? large : small);
        }
        for (int round = 0; round < 200; round++) {
                full->start_ns = full->end_ns = ns(MIDNIGHT + 10 * round);

                _cleanup_(profile_freep) Profile *thin = profile_thin(full, 100);
                assert_in_range(thin->samples.n, 95, 102);
                assert_int_equal(profile_totals(thin, 0).value, profile_totals(full, 0).value);
                assert_int_equal(count_selected(thin, FILTER_PID, 2, NULL), count_selected(full, FILTER_PID, 2, NULL));
                assert_int_equal(count_selected(thin, FILTER_SYM, 0, "hot"), 5000);
                mean += (double) count_selected(thin, FILTER_SYM, 0, "wanted*") / 200;
        }
        assert_true(fabs(mean / (double) count_selected(full, FILTER_SYM, 0, "wanted*") - 1) < 0.06);
}

static void test_a_busy_machine_stays_within_bounds_with_exact_totals(void **state) {
        static const Query queries[] = { {}, { .step_ns = 10 * NS_PER_SEC, .innermost_suffices = true } };
        uint64_t n_seconds = 2 * MINUTE, expected[2] = {};
        World *world = *state;

        for (uint64_t second = MIDNIGHT; second < MIDNIGHT + n_seconds; second++) {
                sample_second(world, second);
                for (uint32_t i = 0; i < 500; i++) {
                        _cleanup_free_ char *name = string_format("%lx%lx%lx%lx%lx%lx", lrand48(), lrand48(), lrand48(),
                                                                  lrand48(), lrand48(), lrand48());
                        Sample sample = { .time_ns = ns(second),
                                          .user_stack = add_stack(world->unsaved, name),
                                          .count = 1 };

                        add_sample(world->unsaved, sample, add_process(world->unsaved, 7 + (i == 0), 0, "jit"));
                        expected[i == 0]++;
                }
                if ((second + 1) % 10 == 0)
                        save(world);
        }
        CATALOG_FOREACH(slice, &world->dir.catalog)
                assert_in_range(slice->size_bytes, 32 * KIB, slice_levels[slice->level].max_bytes);

        for (const Query *query = queries; query < queries + ELEMENTSOF(queries); query++) {
                _cleanup_(profile_freep) Profile *profile = ask(world, MIDNIGHT, MIDNIGHT + n_seconds, query);

                assert_int_equal(count_selected(profile, FILTER_PID, 7, NULL), expected[0]);
                assert_int_equal(count_selected(profile, FILTER_PID, 8, NULL), expected[1]);
                assert_int_equal(profile->spans.n, query->step_ns ? 12 : 1);
                assert_true(warns(profile, "thinned"));
                assert_int_equal(warns(profile, "innermost-only"), query->innermost_suffices);
        }
}

#define WORLD_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
        const struct CMUnitTest tests[] = {
                WORLD_TEST(test_any_selection_equals_the_naive_sum),
                WORLD_TEST(test_older_slices_are_coarser),
                WORLD_TEST(test_age_limit),
                WORLD_TEST(test_size_limit_costs_detail_before_time),
                WORLD_TEST(test_a_clock_set_back_loses_and_doubles_nothing),
                WORLD_TEST(test_no_damaged_byte_changes_an_answer_unnoticed),
                WORLD_TEST(test_a_damaged_slice_is_a_gap_unless_another_holds_it),
                WORLD_TEST(test_a_busy_machine_stays_within_bounds_with_exact_totals),
                WORLD_TEST(test_one_daemon_at_a_time),
                WORLD_TEST(test_coarsening_keeps_owner_program_and_tree),
                WORLD_TEST(test_no_file_holds_a_command_line),
                WORLD_TEST(test_a_pid_that_was_merged_away_is_an_error),
                WORLD_TEST(test_thinning_keeps_totals_and_favours_no_function),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
