/* Saved profiles that are written in several parts, cut at every length, and damaged at every byte. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "proto/wire/archive.h"

#define N_SAMPLES 200
#define SPAN_NS 1000

static Bytes save_in_parts(void) {
        _cleanup_(profile_freep) Profile *profile = profile_new(DETAIL_ALL);
        Bytes file = {};

        profile->start_ns = SPAN_NS;
        profile->end_ns = 2 * SPAN_NS;
        profile_add_span(profile, &(Span){ profile->start_ns, profile->end_ns, .covered_ns = SPAN_NS });
        profile_add_cpu(profile, &(CpuTotal){ .time_ns = SPAN_NS, .user = N_SAMPLES, .idle = 7 });
        for (uint64_t i = 0; i < N_SAMPLES; i++)
                profile_add_sample(profile, &(Sample){ .time_ns = SPAN_NS + i, .count = 1 });

        archive_begin(&file, "make all");
        archive_add_split(&file, profile, 2 * KIB + 512);
        archive_end(&file);
        return file;
}

static void test_parts_add_up_to_the_profile(void **state) {
        _cleanup_(array_cleanup) Bytes file = save_in_parts();
        _cleanup_(profile_freep) Profile *profile = NULL;
        ArchiveInfo info;
        Error error;

        assert_int_equal(archive_decode(file.items, file.n, "file", &profile, &info, &error), 0);
        assert_string_equal(info.command, "make all");
        assert_false(info.partial);

        ProfileTotals totals = profile_totals(profile, 0);
        assert_int_equal(profile->samples.n, N_SAMPLES);
        assert_int_equal(totals.user, N_SAMPLES);
        assert_int_equal(totals.idle, 7);
        assert_int_equal(totals.span.covered_ns, SPAN_NS);
}

static void test_a_cut_file_is_partial_or_truncated(void **state) {
        _cleanup_(array_cleanup) Bytes file = save_in_parts();
        size_t n_samples = 0, n_parts = 0;

        for (size_t size = 0; size < file.n; size++) {
                _cleanup_(profile_freep) Profile *profile = NULL;
                ArchiveInfo info;
                Error error;

                if (archive_decode(file.items, size, "file", &profile, &info, &error) < 0) {
                        assert_string_equal(error.code, "truncated");
                        assert_int_equal(n_parts, 0);
                        continue;
                }
                assert_true(info.partial);
                assert_in_range(profile->samples.n, n_samples, N_SAMPLES);
                n_parts += profile->samples.n > n_samples;
                n_samples = profile->samples.n;
        }
        assert_true(n_parts > 1);
}

static void test_every_damaged_byte_is_noticed(void **state) {
        _cleanup_(array_cleanup) Bytes file = save_in_parts();

        ARRAY_FOREACH(byte, &file) {
                Profile *profile;
                Error error;

                *byte ^= 1;
                assert_true(archive_decode(file.items, file.n, "file", &profile, NULL, &error) < 0);
                *byte ^= 1;
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_parts_add_up_to_the_profile),
                cmocka_unit_test(test_a_cut_file_is_partial_or_truncated),
                cmocka_unit_test(test_every_damaged_byte_is_noticed),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
