/* Times and ranges, in a zone whose clocks change. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "client/base/times.h"
#include "proto/base/clock.h"
#include "proto/base/macro.h"

#define NOW_NS (UINT64_C(1772438400) * NS_PER_SEC) /* 2026-03-02 09:00 in Berlin */

/* As the start of a range, which is given even if it is not in the past. */
static int time_parse(const char *text, uint64_t now_ns, uint64_t *ret_ns, Error *error) {
        TimeRange range = {};
        int r = time_range_from_ends(text, NULL, now_ns, &range, error);

        *ret_ns = range.since_ns;
        return r == -ERANGE ? 0 : r;
}

static void test_times(void **state) {
        static const char *const cases[][2] = {
                { "03:00", "2026-03-02 03:00:00" },
                { " 3:00:15 ", "2026-03-02 03:00:15" },
                { "14:30", "2026-03-01 14:30:00" },
                { "3pm", "2026-03-01 15:00:00" },
                { "12:30 AM", "2026-03-02 00:30:00" },
                { "07:30Z", "2026-03-02 08:30:00" },
                { "today", "2026-03-02 00:00:00" },
                { "Yesterday 14:30", "2026-03-01 14:30:00" },
                { "2026-03-01", "2026-03-01 00:00:00" },
                { "2026-03-01 03:00", "2026-03-01 03:00:00" },
                { "2026-02-28 24:00", "2026-03-01 00:00:00" },
                { "2026-03-01T03:00:00Z", "2026-03-01 04:00:00" },
                { "2026-03-01T03:00:00.25-05:30", "2026-03-01 09:30:00" },
                { "20260301T030000+0200", "2026-03-01 02:00:00" },
                { "2025-10-26 02:30 +02:00", "2025-10-26 02:30:00" },
                { "2025-10-26 03:00", "2025-10-26 03:00:00" },
                { "now", "2026-03-02 09:00:00" },
                { "-2h", "2026-03-02 07:00:00" },
                { "1h30m", "2026-03-02 07:30:00" },
                { "10 min ago", "2026-03-02 08:50:00" },
                { "@1772334000", "2026-03-01 04:00:00" },
                { "Mar 01 21:00:00", "2026-03-01 21:00:00" },
                { "Mar  1 21:00:00.123456\n", "2026-03-01 21:00:00" },
                { "Dec 26 21:00:00", "2025-12-26 21:00:00" },
                { "Sun 2026-03-01 21:00:00 CET", "2026-03-01 21:00:00" },
                { "Sun Mar  1 21:00:00 UTC 2026", "2026-03-01 22:00:00" },
                { "Sun Mar  1 09:00:00 PM CET 2026", "2026-03-01 21:00:00" },
                { "Sun 01 Mar 2026 09:00:00\u202fPM GMT", "2026-03-01 22:00:00" },
                { "Sun, 01 Mar 2026 21:00:00 -0100", "2026-03-01 23:00:00" },
                { "Sun Mar 1 21:00:00 2026 +0200", "2026-03-01 20:00:00" },
                { "[01/Mar/2026:21:00:00 +0000]", "2026-03-01 22:00:00" },
                { "2026-03-01 21:00:00 +0100 CET", "2026-03-01 21:00:00" },
                { "2025-10-26 02:30 CEST", "2025-10-26 02:30:00" },
                { "2026/03/01", "2026-03-01 00:00:00" },
                { "2026/3/1 21:00", "2026-03-01 21:00:00" },
                { "2026.03.01", "2026-03-01 00:00:00" },
                { "March 1st, 2026 at 9 pm", "2026-03-01 21:00:00" },
                { "1-Mar-2026", "2026-03-01 00:00:00" },
                { "noon yesterday", "2026-03-01 12:00:00" },
                { "friday 3pm", "2026-02-27 15:00:00" },
                { "1772334000", "2026-03-01 04:00:00" },
                { "1772334000.25", "2026-03-01 04:00:00" },
                { "1772334000250", "2026-03-01 04:00:00" },
                { "1772334000250000", "2026-03-01 04:00:00" },
                { "an hour ago", "2026-03-02 08:00:00" },
                { "half an hour ago", "2026-03-02 08:30:00" },
                { "Two Days Ago", "2026-02-28 09:00:00" },
                { "1 hour and 5 mins ago", "2026-03-02 07:55:00" },
                { "-2H", "2026-03-02 07:00:00" },
                { "now - 1.5h", "2026-03-02 07:30:00" },
        };
        char text[TIME_TEXT_MAX_BYTES];
        uint64_t ns;
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                assert_int_equal(time_parse(cases[i][0], NOW_NS, &ns, &error), 0);
                assert_string_equal(time_format(ns, text), cases[i][1]);
        }
        assert_int_equal(time_parse("@1772334000.123456789", NOW_NS, &ns, &error), 0);
        assert_int_equal(ns, UINT64_C(1772334000123456789));
}

static void test_ranges(void **state) {
        static const char *const cases[][3] = {
                { "03:00..03:10", "2026-03-02 03:00:00", "2026-03-02 03:10:00" },
                { "08:55..09:05", "2026-03-02 08:55:00", "2026-03-02 09:05:00" },
                { "23:50..00:10", "2026-03-01 23:50:00", "2026-03-02 00:10:00" },
                { "yesterday 01:00..23:00", "2026-03-01 01:00:00", "2026-03-01 23:00:00" },
                { "03:00..2026-02-20 04:00", "2026-02-20 03:00:00", "2026-02-20 04:00:00" },
                { "-3d..03:00", "2026-02-27 09:00:00", "2026-03-02 03:00:00" },
                { "-10m..-5m", "2026-03-02 08:50:00", "2026-03-02 08:55:00" },
                { "-10m..", "2026-03-02 08:50:00", "1970-01-01 01:00:00" },
                { "..14:00", "1970-01-01 01:00:00", "2026-03-01 14:00:00" },
        };
        char text[TIME_TEXT_MAX_BYTES];
        TimeRange range;
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                assert_int_equal(time_range_parse(cases[i][0], NOW_NS, &range, &error), 0);
                assert_string_equal(time_format(range.since_ns, text), cases[i][1]);
                assert_string_equal(time_format(range.until_ns, text), cases[i][2]);
        }
}

static void test_failures(void **state) {
        static const char *const cases[][2] = {
                { "03:10..03:00", "reversed-range" },
                { "-1h..-2h", "reversed-range" },
                { "03:00..03:00", "empty-range" },
                { "2027-01-01..", "empty-range" },
                { "0300..", "ambiguous-time" },
                { "03/01/2026..", "ambiguous-time" },
                { "2025-10-26 02:30..", "ambiguous-time" },
                { "2025-03-30 02:30..", "bad-time" },
                { "2026-02-30..", "bad-time" },
                { "25:00..", "bad-time" },
                { "03:00 CST..", "ambiguous-time" },
                { "01.03.2026..", "ambiguous-time" },
                { "Feb 30 03:00..", "bad-time" },
                { "March..", "bad-time" },
                { "03:00 04:00..", "bad-time" },
                { "a ago..", "bad-time" },
                { "@99999999999999999999..", "bad-time" },
                { "..", "bad-time" },
                { "03:00", "bad-time" },
        };
        TimeRange range;
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                assert_true(time_range_parse(cases[i][0], NOW_NS, &range, &error) < 0);
                assert_string_equal(error.code, cases[i][1]);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_times),
                cmocka_unit_test(test_ranges),
                cmocka_unit_test(test_failures),
        };

        setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
