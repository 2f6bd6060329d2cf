/* Ticks against the kernel's account, on a simulated CPU. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/collect/idle-check.h"
#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "tests/unit/dice.h"

#define STAT_TICK_NS (10 * NS_PER_MSEC)

/* Work comes in bursts that are much shorter than a tick. Returns the lost time, in thousandths of the whole. */
static uint64_t simulate(uint64_t frequency, uint32_t busy_percent, uint32_t withheld_percent, uint64_t n_due) {
        uint64_t tick_ns = NS_PER_SEC / frequency, n_ticks = 0, lost_ns = 0;
        IdleCheck check = {};
        Dice dice = { 1 };

        for (uint64_t i = 1; i <= n_due; i++) {
                uint64_t resting_ns = i * tick_ns * (100 - busy_percent) / 100 / STAT_TICK_NS * STAT_TICK_NS;

                n_ticks += roll(&dice, 100) < busy_percent && roll(&dice, 100) >= withheld_percent;
                if (roll(&dice, (uint32_t) frequency) < 2)
                        lost_ns += idle_check_add(&check, (IdleReading){ i * tick_ns, resting_ns, n_ticks }, tick_ns);
        }
        return lost_ns / (n_due * tick_ns / 1000);
}

static void test_chance_is_no_loss(void **state) {
        static const uint32_t shares[] = { 0, 1, 10, 50, 90, 99, 100 };

        for (size_t i = 0; i < ELEMENTSOF(shares); i++)
                for (uint64_t frequency = 1; frequency < 10000; frequency = 10 * frequency + 9)
                        assert_int_equal(simulate(frequency, shares[i], 0, 100000), 0);
}

static void test_withheld_ticks_are_lost(void **state) {
        assert_in_range(simulate(99, 100, 60, 100000), 590, 605);
        assert_in_range(simulate(99, 100, 8, 100000), 70, 82);
        assert_in_range(simulate(1999, 50, 40, 100000), 190, 205);
}

static void test_proc_stat(void **state) {
        const char *text = "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 1 1 1 100 20 1 1 3 0 0\ncpu12 0 0 0 5 0 0 0 0 0 0\nintr 7\n";
        uint64_t resting_ns;
        uint32_t cpu;

        text = idle_parse_cpu(text, &cpu, &resting_ns);
        assert_true(cpu == 0 && resting_ns == 123 * STAT_TICK_NS);
        text = idle_parse_cpu(text, &cpu, &resting_ns);
        assert_true(cpu == 12 && resting_ns == 5 * STAT_TICK_NS);
        assert_null(idle_parse_cpu(text, &cpu, &resting_ns));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_chance_is_no_loss),
                cmocka_unit_test(test_withheld_ticks_are_lost),
                cmocka_unit_test(test_proc_stat),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
