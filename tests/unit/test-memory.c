/* The resolver's cache of a process's memory, over a source that counts what it is asked. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/resolver/runtimes/memory.h"
#include "daemon/resolver/runtimes/process.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define START 0x10000
#define SIZE_BYTES (256 * KIB)

typedef struct Fixture {
        MemorySource source;
        Memory memory;
        Process process;
        MemoryOutcome outcome;
        unsigned n_requests;
        char bytes[SIZE_BYTES];
} Fixture;

static void fixture_claim(MemorySource *source, MemoryClaim *claim) {
        source->answer.outcome = MEMORY_GRANTED;
}

static void fixture_read(MemorySource *source, MemoryRequest *request) {
        Fixture *fixture = (Fixture *) source;

        fixture->n_requests++;
        source->answer = (MemoryAnswer){ .outcome = fixture->outcome };
        for (size_t i = 0; i < request->n_blocks; i++)
                if (request->blocks[i] - START < SIZE_BYTES) {
                        memcpy(source->answer.blocks[i], fixture->bytes + request->blocks[i] - START,
                               MEMORY_BLOCK_BYTES);
                        source->answer.readable |= UINT64_C(1) << i;
                }
}

/* A sample from this long after the last round began. */
static void begin_round(Fixture *fixture, uint64_t later_ns) {
        while (clock_now_ns(CLOCK_BOOTTIME) <= fixture->memory.round_ns)
                continue;
        memory_begin_sample(&fixture->memory, fixture->memory.round_ns + later_ns);
        fixture->n_requests = 0;
}

static int set_up(void **state) {
        Fixture *fixture = *state = memory_new(Fixture, 1);

        fixture->source.claim = fixture_claim;
        fixture->source.read = fixture_read;
        fixture->process.memory = &fixture->memory;
        fixture->outcome = MEMORY_GRANTED;
        for (size_t i = 0; i < SIZE_BYTES; i++)
                fixture->bytes[i] = (char) (1 + i % 251);
        memory_init(&fixture->memory, &fixture->source, &(StackCommand){}, (MemoryClaim){});
        begin_round(fixture, 1);
        return 0;
}

static int tear_down(void **state) {
        memory_deinit(&((Fixture *) *state)->memory);
        free(*state);
        return 0;
}

static void test_a_block_serves_only_earlier_samples(void **state) {
        Fixture *fixture = *state;

        assert_int_equal(process_unsigned(&fixture->process, START, 1), 1);
        fixture->bytes[0] = 2;
        begin_round(fixture, 0);
        assert_int_equal(process_unsigned(&fixture->process, START, 1), 1);
        begin_round(fixture, 1);
        assert_int_equal(process_unsigned(&fixture->process, START, 1), 2);
}

static void test_what_rounds_keep_needing_comes_in_batches(void **state) {
        Fixture *fixture = *state;

        for (int round = 0; round < 3; round++) {
                begin_round(fixture, 1);
                for (size_t i = 0; i < 60; i++)
                        assert_int_equal(process_unsigned(&fixture->process, START + i * MEMORY_BLOCK_BYTES, 1),
                                         1 + i * MEMORY_BLOCK_BYTES % 251);
        }
        assert_int_equal(fixture->n_requests, 2);
}

static void test_gathered_reads_fail_and_then_come_at_once(void **state) {
        Fixture *fixture = *state;
        Process *process = &fixture->process;

        process_begin_gathering(process);
        for (size_t i = 0; i < 60; i++)
                assert_int_equal(process_unsigned(process, START + i % 20 * 3 * MEMORY_BLOCK_BYTES, 1), 0);
        assert_true(process_end_gathering(process));
        assert_int_equal(fixture->n_requests, 0);

        assert_true(process_fetch_gathered(process));
        process_begin_gathering(process);
        for (size_t i = 0; i < 60; i += 3)
                assert_int_equal(process_unsigned(process, START + i * MEMORY_BLOCK_BYTES, 1),
                                 1 + i * MEMORY_BLOCK_BYTES % 251);
        assert_false(process_end_gathering(process));
        assert_int_equal(fixture->n_requests, 1);
}

static void test_a_long_read_is_whole_or_fails(void **state) {
        _cleanup_(array_cleanup) Bytes buffer = {};
        Fixture *fixture = *state;
        Cursor all = process_bytes(&fixture->process, START + 7, SIZE_BYTES - 7, &buffer);

        assert_true(cursor_starts_with(all, fixture->bytes + 7, SIZE_BYTES - 7));
        assert_int_equal(fixture->n_requests, SIZE_BYTES / sizeof(fixture->source.answer.blocks));
        assert_false(fixture->process.failed);
        assert_true(process_bytes(&fixture->process, START + 7, SIZE_BYTES - 6, &buffer).failed);
        assert_true(fixture->process.failed);
}

static void test_a_string_may_end_with_its_mapping(void **state) {
        Fixture *fixture = *state;
        char text[64];

        memcpy(fixture->bytes + SIZE_BYTES - 8, "end\0open", 8);
        assert_true(process_string(&fixture->process, START + SIZE_BYTES - 8, text, sizeof(text)));
        assert_string_equal(text, "end");
        assert_true(process_string(&fixture->process, START + SIZE_BYTES - 4, text, 3));
        assert_string_equal(text, "op");
        assert_false(process_string(&fixture->process, START + SIZE_BYTES - 4, text, sizeof(text)));
        assert_string_equal(text, "");
}

static void test_old_blocks_serve_briefly_and_only_once_the_process_has_gone(void **state) {
        Fixture *fixture = *state;

        assert_int_equal(process_unsigned(&fixture->process, START, 1), 1);
        fixture->outcome = MEMORY_REFUSED;
        begin_round(fixture, 1);
        assert_int_equal(process_unsigned(&fixture->process, START, 1), 0);

        fixture->outcome = MEMORY_GRANTED;
        begin_round(fixture, 1);
        assert_int_equal(process_unsigned(&fixture->process, START, 1), 1);
        fixture->outcome = MEMORY_GONE;
        begin_round(fixture, 1);
        assert_int_equal(process_unsigned(&fixture->process, START, 1), 1);
        begin_round(fixture, NS_PER_SEC);
        assert_int_equal(process_unsigned(&fixture->process, START, 1), 0);
}

static void test_old_blocks_never_serve_where_memory_is_reused(void **state) {
        Fixture *fixture = *state;

        fixture->memory.is_reused = true;
        assert_int_equal(process_unsigned(&fixture->process, START, 1), 1);
        fixture->outcome = MEMORY_GONE;
        begin_round(fixture, 1);
        assert_int_equal(process_unsigned(&fixture->process, START, 1), 0);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
        const struct CMUnitTest tests[] = {
                TEST(test_a_block_serves_only_earlier_samples),
                TEST(test_what_rounds_keep_needing_comes_in_batches),
                TEST(test_gathered_reads_fail_and_then_come_at_once),
                TEST(test_a_long_read_is_whole_or_fails),
                TEST(test_a_string_may_end_with_its_mapping),
                TEST(test_old_blocks_serve_briefly_and_only_once_the_process_has_gone),
                TEST(test_old_blocks_never_serve_where_memory_is_reused),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
