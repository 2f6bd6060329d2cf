#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <inttypes.h>

#include "daemon/instruments/events/meter.h"
#include "tests/unit/hybrid.h"

/* "TYPE:CONFIG[,CONFIG1] ..." in hexadecimal, then what else is set; or the error's message. */
static char *spell(Inventory *inventory, const char *text) {
        char *words = NULL;
        EventSpec spec;
        Error error;
        size_t size;

        if (event_spec_parse(inventory, text, &spec, &error) < 0)
                return string_copy(error.message);

        FILE *file = open_memstream(&words, &size);
        for (const EventCode *code = spec.codes; code < spec.codes + spec.n_codes; code++) {
                fprintf(file, "%s%" PRIu32 ":%" PRIx64, code > spec.codes ? " " : "", code->type, code->config[0]);
                if (code->config[1])
                        fprintf(file, ",%" PRIx64, code->config[1]);
        }
        fprintf(file, "%s%s%s%s", spec.exclude_kernel ? " user" : "", spec.exclude_user ? " kernel" : "",
                spec.is_shared ? " shared" : "", spec.is_precise ? " precise" : "");
        if (spec.period || spec.frequency)
                fprintf(file, " %" PRIu64 "/%" PRIu64, spec.period, spec.frequency);
        if (spec.scale > 0)
                fprintf(file, " %g %s", spec.scale, spec.unit);
        fclose(file);
        return words;
}

static void names_become_one_code_for_each_pmu(void **state) {
        static const char *const cases[][2] = {
                { "page-faults", "1:2" },
                { "faults:u", "1:2 user" },
                { "CS:k", "1:3 kernel" },
                { "cpu-clock:ukppp", "1:0" },
                { "page-faults/period=10/", "1:2 10/0" },
                { "cpu-clock/freq=99/u", "1:0 user 0/99" },
                { "sched:sched_switch", "2:13c" },
                { "9p:9p_client_req:k", "2:384 kernel" },
                { "instructions", "0:a00000001 0:400000001" },
                { "cpu_atom/cycles/", "0:a00000000" },
                { "LLC-store-misses", "3:a00010102 3:400010102" },
                { "r20d1:u", "10:20d1 4:20d1 user" },
                { "cpu/event=0xd1,umask=0x20/u", "10:20d1 4:20d1 user" },
                { "cpu_core/event=0x1d1,edge/", "4:1000400d1" },
                { "cpu_core/r1234/", "4:1234" },
                { "cpu_core/mem-loads,ldlat=30/P", "4:1cd,1e precise" },
                { "mem-loads", "10:5d0 4:1cd,3 precise" },
                { "uncore_imc/event=4/", "20:4 21:4 shared" },
                { "power/energy-pkg/", "30:2 shared 0.25 Joules" },
#ifdef __x86_64__
                { "cpu_core/event=0x3c,any/", "4:20003c shared" },
                { "r20003c", "10:20003c 4:20003c shared" },
#endif
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *words = spell(*state, cases[i][0]);

                assert_string_equal(words, cases[i][1]);
        }
}

static void mistakes_are_explained(void **state) {
        static const char *const cases[][2] = {
                { "cylces", "did you mean 'cycles'" },
                { "pagefaults:u", "did you mean 'page-faults'" },
                { "sched_switch", "did you mean 'sched:sched_switch'" },
                { "sched:shed_swich", "did you mean 'sched:sched_switch'" },
                { "zzzzzzzzzzzz", "unknown event 'zzzzzzzzzzzz'; 'cpuprof list'" },
                { "cycles:x", "unknown event" },
                { "cpu/event=1", "a slash is missing" },
                { "cpu/event=1/z", "'z' are not modifiers" },
                { "cpu/evnt=1/", "no term or event 'evnt'" },
                { "cpu/event=-1/", "not a value" },
                { "cpu_atom/event=0x100/", "too many bits" },
                { "cycles/umask=1/", "no term 'umask'" },
                { "", "unknown event" },
                /* Nothing reaches a probe, the function tracer or another file by a side door. */
                { "uprobe/config1=4096/", "unknown event" },
                { "breakpoint/config1=4096/", "unknown event" },
                { "tracepoint/config=1/", "unknown event" },
                { "ftrace:function", "unknown event" },
                { "..:sched", "unknown event" },
                { "power/energy-pkg.unit/", "no term or event" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *words = spell(*state, cases[i][0]);

                if (!strstr(words, cases[i][1]))
                        fail_msg("%s: %s", cases[i][0], words);
        }
}

#ifdef __x86_64__
static void libpfm_names_a_processors_events(void **state) {
        _cleanup_free_ char *words = spell(*state, "mem_load_retired.l3_miss:u");

        assert_string_equal(words, "4:20d1 user");
}
#endif

/* A pipe stands in for each perf event. */
static void add_part(Meter *meter, uint32_t place, uint64_t value, uint64_t enabled_ns, uint64_t running_ns) {
        uint64_t count[] = { value, enabled_ns, running_ns };
        int fds[2];

        assert_int_equal(pipe(fds), 0);
        assert_int_equal(write(fds[1], count, sizeof(count)), sizeof(count));
        close(fds[1]);
        array_push(&meter->parts, (MeterPart){ fds[0], -1, place });
}

static void only_time_without_a_counter_is_made_up_for(void **state) {
        _cleanup_(meter_close) Meter meter = {};

        /* The first thread moved between two kinds of core. The second had a counter for a quarter of its time. */
        add_part(&meter, 1, 300, 100, 30);
        add_part(&meter, 1, 700, 100, 70);
        add_part(&meter, 2, 50, 100, 25);
        add_part(&meter, 2, 0, 100, 0);

        _cleanup_(array_cleanup) Readings readings = meter_read(&meter);
        assert_int_equal(readings.n, 1);
        assert_int_equal(readings.items[0].value, 1200);
        assert_int_equal(readings.items[0].enabled_ns, 200);
        assert_int_equal(readings.items[0].running_ns, 125);
}

static void each_uncore_unit_is_scaled_by_itself(void **state) {
        _cleanup_(meter_close) Meter meter = { .per_cpu = true };

        add_part(&meter, 0, 300, 100, 50);
        add_part(&meter, 0, 100, 100, 50);
        add_part(&meter, 8, 70, 100, 100);

        _cleanup_(array_cleanup) Readings readings = meter_read(&meter);
        assert_int_equal(readings.n, 2);
        assert_int_equal(readings.items[0].value, 800);
        assert_int_equal(readings.items[0].running_ns * 2, readings.items[0].enabled_ns);
        assert_int_equal(readings.items[1].value, 70);
}

static int set_up(void **state) {
        Inventory inventory = hybrid_new();

        setenv("LIBPFM_FORCE_PMU", "skl", true);
        *state = memory_copy(&inventory, sizeof(inventory));
        return 0;
}

static int tear_down(void **state) {
        hybrid_free(*state);
        free(*state);
        return 0;
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(names_become_one_code_for_each_pmu),
                cmocka_unit_test(mistakes_are_explained),
#ifdef __x86_64__
                cmocka_unit_test(libpfm_names_a_processors_events),
#endif
                cmocka_unit_test(only_time_without_a_counter_is_made_up_for),
                cmocka_unit_test(each_uncore_unit_is_scaled_by_itself),
        };

        return cmocka_run_group_tests(tests, set_up, tear_down);
}
