/* Profiles of several hosts in one, and values that are read at a moment. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "proto/base/clock.h"
#include "proto/model/profile-select.h"
#include "proto/wire/archive.h"

#define SECONDS 4

/* Process 7 has this value in each second; 0 is no sample. */
static Profile *profile_of(const char *host, bool is_gauge, uint64_t first_second, const uint64_t values[SECONDS]) {
        Profile *profile = profile_new(0);
        Event event = { profile_add_string(profile, "event"), profile_add_string(profile, "bytes"),
                        .is_gauge = is_gauge };
        Thread thread = { profile_add_row(profile, ROW_PROCESS, &(Process){ .pid = 7 }), 7 };
        Sample sample = { .event = profile_add_row(profile, ROW_EVENT, &event),
                          .thread = profile_add_row(profile, ROW_THREAD, &thread),
                          .count = 1 };

        profile->host = profile_add_string(profile, host);
        profile->start_ns = profile->end_ns = first_second * NS_PER_SEC;
        for (size_t i = 0; i < SECONDS; i++, profile->end_ns += NS_PER_SEC) {
                sample.time_ns = profile->end_ns;
                sample.value = values[i];
                if (values[i])
                        profile_add_sample(profile, &sample);
                profile_add_cpu(profile, &(CpuTotal){ sample.time_ns, sample.event, .user = !!values[i], .idle = 9 });
                profile_add_span(profile, &(Span){ sample.time_ns, sample.time_ns + NS_PER_SEC, NS_PER_SEC });
        }
        return profile;
}

static void merge(Profile *to, Profile *from) {
        profile_merge(to, from, &(Query){});
        profile_free(from);
}

static uint64_t value_of_host(const Profile *profile, const char *host) {
        uint64_t sum = 0;

        ARRAY_FOREACH(sample, &profile->samples)
                if (strcmp(profile_string(profile,
                                          profile_thread_process(profile, sample->thread)->host ?: profile->host),
                           host) == 0)
                        sum += sample->value;
        return sum;
}

static void test_hosts_stay_apart_through_a_file_and_another_merge(void **state) {
        _cleanup_(profile_freep) Profile *both = profile_new(0), *read = NULL, *all = profile_new(0);
        _cleanup_(array_cleanup) Bytes file = {};
        Error error;

        merge(both, profile_of("a", false, 100, (uint64_t[]){ 1, 1, 1, 1 }));
        merge(both, profile_of("b", false, 100, (uint64_t[]){ 10, 10, 10, 10 }));
        archive_begin(&file, "");
        archive_add_split(&file, both, MIB);
        archive_end(&file);
        assert_int_equal(archive_decode(file.items, file.n, "file", &read, NULL, &error), 0);
        merge(all, profile_of("b", false, 104, (uint64_t[]){ 100, 0, 0, 0 }));
        merge(all, TAKE_PTR(read));

        ProfileTotals totals = profile_totals(both, 0);
        assert_int_equal(both->cpus.n, 2);
        assert_int_equal(both->spans.n, 2);
        assert_int_equal(totals.idle, 2 * SECONDS * 9);
        assert_int_equal(totals.span.covered_ns, SECONDS * NS_PER_SEC);

        assert_int_equal(profile_end(all, ROW_PROCESS) - 1, 2);
        assert_int_equal(value_of_host(all, "a"), 4);
        assert_int_equal(value_of_host(all, "b"), 140);
}

static uint64_t selected_value(const Profile *from, Query query) {
        _cleanup_(profile_freep) Profile *profile = profile_select(from, &query);

        return profile_totals(profile, 0).value;
}

static void test_a_gauge_has_its_last_reading(void **state) {
        _cleanup_(profile_freep) Profile *grown = profile_of("a", true, 100, (uint64_t[]){ 1, 20, 300, 4000 });
        _cleanup_(profile_freep) Profile *freed = profile_of("a", true, 100, (uint64_t[]){ 1, 20, 300, 0 });
        _cleanup_(profile_freep) Profile *fleet = profile_new(0);

        assert_int_equal(selected_value(grown, (Query){}), 4000);
        assert_int_equal(selected_value(grown, (Query){ .until_ns = 103 * NS_PER_SEC }), 300);
        assert_int_equal(selected_value(grown, (Query){ .step_ns = 2 * NS_PER_SEC }), 20 + 4000);
        assert_int_equal(selected_value(freed, (Query){}), 0);

        merge(fleet, TAKE_PTR(grown));
        merge(fleet, profile_of("b", true, 100, (uint64_t[]){ 1, 1, 1, 5 }));
        assert_int_equal(selected_value(fleet, (Query){}), 4005);
}

static void test_a_gauge_keeps_its_earlier_readings_as_later_ones_are_added(void **state) {
        for (uint64_t step_ns = 1; step_ns <= NS_PER_SEC; step_ns *= 1000) {
                _cleanup_(profile_freep) Profile *sum = profile_of("a", true, 100, (uint64_t[]){ 1, 2, 3, 4 });
                _cleanup_(profile_freep) Profile *later = profile_of("a", true, 104, (uint64_t[]){ 5, 6, 7, 8 });

                profile_add(sum, later, &(Query){ .step_ns = step_ns });
                assert_int_equal(selected_value(sum, (Query){ .until_ns = 102 * NS_PER_SEC }), 2);
                assert_int_equal(selected_value(sum, (Query){}), 8);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_hosts_stay_apart_through_a_file_and_another_merge),
                cmocka_unit_test(test_a_gauge_has_its_last_reading),
                cmocka_unit_test(test_a_gauge_keeps_its_earlier_readings_as_later_ones_are_added),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
