/* What a heap profile holds as live, and what that costs its user. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/instruments/heap/blocks.h"
#include "proto/base/memory.h"

#define PID 100

typedef struct Rig {
        Timelines shared;
        Blocks blocks;
        ThreadRef threads[2]; /* by user */
} Rig;

static int set_up(void **state) {
        Rig *rig = *state = memory_new(Rig, 1);
        Store *store = &rig->shared.store;

        rig->shared = (Timelines){ STORE_INIT, 64 * KIB };
        blocks_init(&rig->blocks, &rig->shared, NULL, NULL);
        for (uint32_t uid = 0; uid < ELEMENTSOF(rig->threads); uid++) {
                ProcessRef process = store_add_process(store, (StoredProcess){ .pid = PID, .uid = uid });

                rig->threads[uid] = store_add_thread(store, process, PID, "");
                store_unref_item(store, ITEM_PROCESS, process);
        }
        return 0;
}

/* Every test also shows that all is refunded. */
static int tear_down(void **state) {
        _cleanup_free_ Rig *rig = *state;

        blocks_deinit(&rig->blocks);
        for (size_t i = 0; i < ELEMENTSOF(rig->threads); i++)
                store_unref_item(&rig->shared.store, ITEM_THREAD, rig->threads[i]);

        int left = rig->shared.store.size_bytes != 0;
        timelines_deinit(&rig->shared);
        return left;
}

static void change(Rig *rig, uint32_t uid, uint64_t time_ns, enum heap_change kind, uint64_t address, uint64_t size) {
        blocks_add_record(
                &rig->blocks,
                &(struct record_heap){ .note.header.time_ns = time_ns, .change = kind, PID, address, size, .id = 1 });
        blocks_add_stack(&rig->blocks, &(Observation){ .value = 1, .stack.thread = rig->threads[uid] });
        blocks_settle(&rig->blocks, time_ns);
}

static void test_a_late_free_spares_the_next_block_at_its_address(void **state) {
        Rig *rig = *state;

        change(rig, 0, 1, HEAP_ALLOCATE, MIB, MIB);
        change(rig, 0, 3, HEAP_ALLOCATE, MIB, MIB);
        change(rig, 0, 2, HEAP_FREE, MIB, 0);
        assert_int_equal(rig->blocks.n_blocks, 1);
        change(rig, 0, 4, HEAP_FREE, MIB, 0);
        assert_int_equal(rig->blocks.n_blocks, 0);
}

static void test_a_user_holds_no_more_than_the_window_size(void **state) {
        Rig *rig = *state;

        for (uint64_t i = 1; i <= 10000; i++)
                change(rig, 0, i, HEAP_ALLOCATE, i * MIB, MIB);
        assert_in_range(rig->shared.store.size_bytes, rig->shared.max_bytes, rig->shared.max_bytes + KIB);
        assert_int_equal(rig->blocks.n_blocks + rig->blocks.n_lost[LOSS_MEMORY], 10000);

        size_t n_before = rig->blocks.n_blocks;
        change(rig, 1, 10001, HEAP_MAP, MIB, MIB);
        assert_int_equal(rig->blocks.n_blocks, n_before + 1);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
        const struct CMUnitTest tests[] = {
                TEST(test_a_late_free_spares_the_next_block_at_its_address),
                TEST(test_a_user_holds_no_more_than_the_window_size),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
