/* What `stat` makes of hardware counts, which most machines that run the tests cannot give; and the lists after -e. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <inttypes.h>

#include "client/commands/stat/print.h"
#include "client/source/event-list.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

static void add_count(Counts *counts, const char *event, double value, uint64_t running_ns) {
        array_push(&counts->list, (Count){ string_copy(event),
                                           string_copy(strstr(event, "clock") ? "msec" : ""),
                                           COUNT_ALL_CPUS,
                                           value >= 0,
                                           { 1, value },
                                           1000,
                                           running_ns });
}

static void assert_prints(const Counts *counts, StatStyle style, const char *const *expected) {
        _cleanup_free_ char *text = NULL;
        size_t size;
        FILE *file = open_memstream(&text, &size);

        style.subject = "work";
        stat_print(&style, counts, STAT_WHOLE_RUN, true, file);
        fclose(file);
        for (; *expected; expected++)
                if (!strstr(text, *expected))
                        fail_msg("no '%s' in:\n%s", *expected, text);
}

static void figures_are_derived_and_gaps_are_marked(void **state) {
        _cleanup_(counts_deinit) Counts counts = { .seconds = { 1, 0.25 } };

        add_count(&counts, "task-clock", 500, 1000);
        add_count(&counts, "cpu-cycles", 1.5e9, 1000);
        add_count(&counts, "instructions", 3e9, 400);
        add_count(&counts, "instructions:u", 1e9, 1000);
        add_count(&counts, "branches", 2e8, 1000);
        add_count(&counts, "branch-misses", 5e6, 1000);
        add_count(&counts, "cache-misses", 0, 0);
        add_count(&counts, "bus-cycles", -1, 0);

        assert_prints(&counts, (StatStyle){},
                      (const char *[]){ "2.000 CPUs utilized", "1,500,000,000      cpu-cycles", "3.000 GHz",
                                        "2.000 instructions per cycle", "(scaled from 40.00%)", "2.000 G/sec",
                                        "2.500 % of branches", "<not counted>      cache-misses\n",
                                        "<not supported>      bus-cycles\n", NULL });
        assert_prints(&counts, (StatStyle){ .separator = ";" },
                      (const char *[]){ "\n3000000000;;instructions;400;40.00;2.000;instructions per cycle\n", NULL });
        assert_prints(&counts, (StatStyle){ .as_json = true },
                      (const char *[]){ "\"scaled\": true, \"running_percent\": 40.0",
                                        "\"cache-misses\", \"value\": null", "\"bus-cycles\", \"value\": null", NULL });
}

static void runs_give_a_mean_and_its_spread(void **state) {
        _cleanup_(counts_deinit) Counts sum = {};

        for (int value = 90; value <= 110; value += 10) {
                _cleanup_(counts_deinit) Counts run = { .seconds = { 1, 1 } };

                add_count(&run, "page-faults", value, 1000);
                counts_add(&sum, &run, NULL);
        }
        assert_prints(&sum, (StatStyle){}, (const char *[]){ "3 runs", " 100      page-faults", "+-  5.77%", NULL });
        assert_prints(&sum, (StatStyle){ .as_json = true }, (const char *[]){ "\"stddev\": 10.0", NULL });
}

static void commas_separate_events_but_not_terms_or_rates(void **state) {
        static const char *const cases[][2] = {
                { "a,b:u", "a 0 0|b:u 0 0|" },
                { "cpu/event=0xd1,umask=0x20/u,cs", "cpu/event=0xd1,umask=0x20/u 0 0|cs 0 0|" },
                { "a,=1000,b,2.5,c", "a 1000 0|b 0 2.5|c 0 0|" },
                { "a,{b,c}:u,9p:x", "a 0 0|b:u 0 0|c:u 0 0|9p:x 0 0|" },
                { "", NULL },
                { "a,", NULL },
                { "a,,b", NULL },
                { "5", NULL },
                { "a,=0", NULL },
                { "a,0", NULL },
                { "a,=x", NULL },
                { "a,2,3", NULL },
                { "a,1e999", NULL },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_(event_list_deinit) EventList list = {};
                _cleanup_free_ char *words = string_copy("");
                Error error;

                assert_int_equal(event_list_add(&list, cases[i][0], &error), cases[i][1] ? 0 : -EINVAL);
                ARRAY_FOREACH(event, &list)
                        free(EXCHANGE(words, string_format("%s%s %" PRIu64 " %g|", words, event->name, event->period,
                                                           event->scale)));
                if (cases[i][1])
                        assert_string_equal(words, cases[i][1]);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(figures_are_derived_and_gaps_are_marked),
                cmocka_unit_test(runs_give_a_mean_and_its_spread),
                cmocka_unit_test(commas_separate_events_but_not_terms_or_rates),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
