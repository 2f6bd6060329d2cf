/* The table, the pool, text and typed values. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/parse.h"
#include "proto/base/pool.h"
#include "proto/base/text.h"
#include "tests/unit/dice.h"

#define KEYS 3000

static void test_table_equals_an_array(void **state) {
        Table table = TABLE_INIT(uint32_t, uint64_t);
        uint64_t plain[KEYS] = {};
        Dice dice = { 1 };

        for (uint64_t step = 1; step <= 200000; step++) {
                uint32_t key = roll(&dice, KEYS), divisor = 2 + roll(&dice, 5);
                bool growing = step / 20000 % 2 == 0;

                if (roll(&dice, 10) < (growing ? 8 : 1)) {
                        uint64_t *value = table_put(&table, &key);

                        assert_int_equal(*value, plain[key]);
                        *value = plain[key] = step;
                } else
                        assert_int_equal(table_remove(&table, &key), EXCHANGE(plain[key], 0) != 0);
                if (step % 5000)
                        continue;

                TABLE_REMOVE_EACH(uint64_t, value, &table, *(const uint32_t *) table_key(&table, value) % divisor == 0)
                        continue;
                size_t n = 0;
                for (key = 0; key < KEYS; key++) {
                        const uint64_t *value = table_get(&table, &key);

                        plain[key] = key % divisor ? plain[key] : 0;
                        assert_int_equal(value ? *value : 0, plain[key]);
                        n += plain[key] != 0;
                }
                assert_int_equal(table.n, n);
                TABLE_FOREACH(uint64_t, value, &table)
                        n -= *value == plain[*(const uint32_t *) table_key(&table, value)];
                assert_int_equal(n, 0);
        }
        table_deinit(&table);
}

static void test_numbers_never_share_a_hash(void **state) {
        _cleanup_(index_deinit) Index index = {};

        /* So many hashes at random would have 128 collisions. */
        for (uint32_t i = 0; i < 1 << 20; i++) {
                uint32_t hash = hash_number(i * 4093);

                assert_int_equal(index_find(&index, hash, id, true), 0);
                index_add(&index, hash, i + 1);
        }
}

static void test_pool_counts_references(void **state) {
        Pool pool = {};
        uint32_t one = pool_add(&pool, "one", 3), two = pool_add(&pool, "two", 3);

        assert_int_equal(pool_add(&pool, "", 0), 0);
        assert_int_equal(pool_add(&pool, "one", 3), one);
        assert_string_equal(pool_get(&pool, two), "two");
        pool_unref(&pool, one);
        assert_int_equal(pool_find(&pool, "one", 3), one);
        pool_unref(&pool, one);
        assert_int_equal(pool_find(&pool, "one", 3), 0);
        assert_int_equal(pool_add(&pool, "three", 5), one);
        pool_unref(&pool, one);
        pool_unref(&pool, two);
        assert_int_equal(pool.size_bytes, 0);
        pool_deinit(&pool);
}

/* Key `n` is the number, repeated to a length of its own. */
static size_t spell_key(uint32_t key, uint32_t words[static 32]) {
        for (size_t i = 0; i < 32; i++)
                words[i] = key;
        return sizeof(key) + key % 120;
}

static void test_pool_equals_an_array(void **state) {
        for (int only_grows = false; only_grows <= true; only_grows++) {
                uint32_t ids[KEYS] = {}, refs[KEYS] = {}, words[32];
                Pool pool = { .only_grows = only_grows };
                Dice dice = { 2 };

                for (uint64_t step = 1; step <= 200000; step++) {
                        uint32_t key = roll(&dice, KEYS);
                        size_t size = spell_key(key, words);

                        assert_int_equal(pool_find(&pool, words, size), refs[key] ? ids[key] : 0);
                        if (only_grows || roll(&dice, 10) < (step / 20000 % 2 ? 1 : 6)) {
                                ids[key] = pool_add(&pool, words, size);
                                refs[key]++;
                        } else if (refs[key] > 0) {
                                pool_unref(&pool, ids[key]);
                                refs[key]--;
                        }
                        if (refs[key] == 0)
                                continue;

                        const char *item = pool_get(&pool, ids[key]);
                        assert_int_equal(pool_refs(&pool, ids[key]), refs[key]);
                        assert_int_equal(pool_size(&pool, ids[key]), size);
                        assert_memory_equal(item, words, size);
                        assert_true(item[size] == 0 && (uintptr_t) item % 8 == 0);
                }
                pool_deinit(&pool);
        }
}

static void test_any_byte_is_found_at_any_place_in_plain_text(void **state) {
        char text[26];

        for (size_t size = 1; size <= sizeof(text); size++)
                for (size_t at = 0; at < size; at++)
                        for (int byte = 0; byte < 256; byte++) {
                                bool is_unquoted = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';

                                memset(text, at % 2 ? ' ' : '~', size);
                                text[at] = (char) byte;
                                assert_int_equal(text_unquoted_length(text, size), is_unquoted ? size : at);
                                assert_int_equal(text_is_valid(text, size), byte > 0 && byte < 0x80);
                        }
}

static void test_text_stays_text(void **state) {
        static const char *const malformed[] = { "\xff", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82" };
        char buffer[64];

        for (size_t i = 0; i < ELEMENTSOF(malformed); i++) {
                _cleanup_free_ char *repaired = text_repair(malformed[i], strlen(malformed[i]));

                assert_false(text_is_valid(malformed[i], strlen(malformed[i])));
                assert_true(text_is_valid(repaired, strlen(repaired)));
        }
        assert_string_equal(text_printable("a\x1b[2J\n\xff\xc3\xa9", buffer, sizeof(buffer)),
                            "a\\x1b[2J\\x0a\\xff\xc3\xa9");
        assert_string_equal(text_printable("a\xe2\x82\xac", buffer, 4), "a");
}

static void test_typed_values(void **state) {
        static const char *const bad_durations[] = { "", "s", "-1s", "1x", "1e3", "nan", "999999999d" };
        _cleanup_(array_cleanup) CpuList cpus = {};
        uint64_t value;

        assert_true(parse_duration("1h30m", &value) == 0 && value == 5400 * NS_PER_SEC);
        assert_true(parse_duration("0.25", &value) == 0 && value == 250 * NS_PER_MSEC);
        for (size_t i = 0; i < ELEMENTSOF(bad_durations); i++)
                assert_true(parse_duration(bad_durations[i], &value) < 0);
        assert_true(parse_size("512MiB", &value) == 0 && value == 512 * MIB);
        assert_true(parse_size("99999999999999G", &value) < 0);
        assert_true(parse_number("18446744073709551616", 0, UINT64_MAX, &value) < 0);
        assert_int_equal(parse_cpu_list("0-2,8", &cpus), 0);
        assert_int_equal(cpus.n, 4);
        assert_memory_equal(cpus.items, ((uint32_t[]){ 0, 1, 2, 8 }), 4 * sizeof(uint32_t));
        assert_true(parse_cpu_list("3-1", &cpus) < 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_table_equals_an_array),
                cmocka_unit_test(test_numbers_never_share_a_hash),
                cmocka_unit_test(test_pool_counts_references),
                cmocka_unit_test(test_pool_equals_an_array),
                cmocka_unit_test(test_any_byte_is_found_at_any_place_in_plain_text),
                cmocka_unit_test(test_text_stays_text),
                cmocka_unit_test(test_typed_values),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
