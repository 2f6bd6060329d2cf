/* Whatever a profile holds comes back from its encoding. The rows are made from the schema, so a new column is covered.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "proto/model/profile-schema.h"
#include "proto/model/profile-select.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/wire.h"
#include "tests/unit/dice.h"

static AnyRow random_row(Dice *dice, const Profile *profile, const Schema *schema) {
        AnyRow row = {};

        for (const Column *column = schema->columns; column->name; column++) {
                uint64_t number = ((uint64_t) roll(dice, UINT32_MAX) << 32 | roll(dice, UINT32_MAX)) >> roll(dice, 64);

                column_set(column, &row,
                           column->refers == COLUMN_NUMBER ? number : roll(dice, profile_end(profile, column->refers)));
        }
        return row;
}

static void add_random_row(Dice *dice, Profile *profile, RowKind kind) {
        FrameId frames[40];
        char text[40] = "";
        size_t n = roll(dice, 40);

        for (size_t i = 0; i < n; i++) {
                text[i] = (char) (1 + roll(dice, 255));
                frames[i] = roll(dice, profile_end(profile, ROW_FRAME));
        }
        if (kind == ROW_STRING)
                profile_add_string(profile, text);
        else if (kind == ROW_STACK)
                profile_add_stack(profile, frames, n);
        else {
                AnyRow row = random_row(dice, profile, &row_schemas[kind]);

                profile_add_row(profile, kind, &row);
        }
}

static Profile *random_profile(Dice *dice) {
        Profile *profile = profile_new(DETAIL_ALL);

        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                for (unsigned n = roll(dice, 60); n > 0; n--)
                        add_random_row(dice, profile, kind);
        for (unsigned n = 1 + roll(dice, 100); n > 0; n--) {
                AnyRow sample = random_row(dice, profile, &sample_schema), cpu = random_row(dice, profile, &cpu_schema);
                AnyRow span = random_row(dice, profile, &span_schema);

                span.span.end_ns = MAX(span.span.end_ns, span.span.start_ns);
                profile_add_sample(profile, &sample.sample);
                profile_add_cpu(profile, &cpu.cpu);
                profile_add_span(profile, &span.span);
        }
        profile->host = roll(dice, profile_end(profile, ROW_STRING));
        profile->start_ns = roll(dice, 1000);
        profile->end_ns = profile->start_ns + roll(dice, 1000);
        profile->resolution_ns = roll(dice, 1000);
        return profile;
}

#define ASSERT_ARRAYS_EQUAL(a, b)                                                        \
        do {                                                                             \
                assert_int_equal((a)->n, (b)->n);                                        \
                assert_memory_equal((a)->items, (b)->items, (a)->n *array_item_size(a)); \
        } while (0)

static void test_round_trip(void **state) {
        for (uint64_t seed = 1; seed <= 200; seed++) {
                _cleanup_(profile_freep) Profile *sent = random_profile(&(Dice){ seed }), *received = NULL;
                _cleanup_(packer_deinit) Packer packer = {};
                msgpack_unpacked value;
                Error error;

                profile_encode(sent, seed % 2, &packer);
                assert_int_equal(wire_decode(packer.bytes.items, packer.bytes.n, &value), 0);
                assert_int_equal(profile_decode(&value.data, &received, &error), 0);
                msgpack_unpacked_destroy(&value);

                assert_memory_equal(sent, received, offsetof(Profile, rows));
                for (RowKind kind = 0; kind < ROW_KINDS; kind++) {
                        const Pool *a = &sent->rows[kind], *b = &received->rows[kind];

                        assert_int_equal(pool_end(a), pool_end(b));
                        for (uint32_t id = 1; id < pool_end(a); id++)
                                assert_int_equal(pool_find(b, pool_get(a, id), pool_size(a, id)), id);
                }
                ASSERT_ARRAYS_EQUAL(&sent->samples, &received->samples);
                ASSERT_ARRAYS_EQUAL(&sent->cpus, &received->cpus);
                ASSERT_ARRAYS_EQUAL(&sent->spans, &received->spans);
        }
}

/* A message may repeat a row or a sample. A copy has each once, with the counts added up. */
static void test_decoding_for_copying_gives_the_same_copy(void **state) {
        for (uint64_t seed = 1; seed <= 200; seed++) {
                _cleanup_(profile_freep) Profile *sent = random_profile(&(Dice){ seed }), *interned = NULL,
                                                 *bare = NULL;
                _cleanup_(packer_deinit) Packer packer = {}, expected = {}, found = {};
                const Query all = { .detail = DETAIL_ALL };
                msgpack_unpacked value;
                Error error;

                if (sent->samples.n > 0) {
                        Sample twin = sent->samples.items[0];
                        Stack stack = profile_stack(sent, twin.user_stack);

                        twin.user_stack = pool_append(&sent->rows[ROW_STACK], stack.frames, stack.n * sizeof(FrameId));
                        array_push(&sent->samples, twin);
                }
                profile_encode(sent, true, &packer);
                assert_int_equal(wire_decode(packer.bytes.items, packer.bytes.n, &value), 0);
                assert_int_equal(profile_decode(&value.data, &interned, &error), 0);
                assert_int_equal(profile_decode_for_copying(&value.data, &bare, &error), 0);
                msgpack_unpacked_destroy(&value);
                assert_int_equal(bare->samples.n, interned->samples.n + (sent->samples.n > 0));

                _cleanup_(profile_freep) Profile *a = profile_select(interned, &all), *b = profile_select(bare, &all);
                profile_encode(a, false, &expected);
                profile_encode(b, false, &found);
                ASSERT_ARRAYS_EQUAL(&expected.bytes, &found.bytes);
        }
}

static void test_framing_limits(void **state) {
        static const struct {
                const char *bytes;
                int result;
        } cases[] = {
                { "\xc1", -EBADMSG },
                { "\x92\x01", -EBADMSG },
                { "\x01\x01", -EBADMSG },
                { "\xdd\xff\xff\xff\xff", -EMSGSIZE },
                { "\xdb\xff\xff\xff\xff", -EMSGSIZE },
                { "\x91\x91\x91\x91\x91\x91\x91\x91\x01", 0 },
                { "\x91\x91\x91\x91\x91\x91\x91\x91\x91\x01", -ELOOP },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                msgpack_unpacked value;

                assert_int_equal(wire_decode(cases[i].bytes, strlen(cases[i].bytes), &value), cases[i].result);
                msgpack_unpacked_destroy(&value);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_round_trip),
                cmocka_unit_test(test_decoding_for_copying_gives_the_same_copy),
                cmocka_unit_test(test_framing_limits),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
