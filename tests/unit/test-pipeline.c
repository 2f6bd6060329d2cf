/* Two threads that finish a list in order. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdatomic.h>

#include "daemon/keep/history/pipeline.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

typedef struct Log {
        size_t last; /* the position that ends the run */
        size_t n_finished, n_out_of_order;
        atomic_size_t n_alive;
} Log;

typedef struct Item {
        Log *log;
        size_t position;
} Item;

/* Some take long enough for the next to overtake them. */
static void *prepare(size_t position, void *userdata) {
        Log *log = userdata;

        log->n_alive++;
        if (position % 3 == 0)
                usleep(200);
        return memory_copy(&(Item){ log, position }, sizeof(Item));
}

static void discard(void *item) {
        ((Item *) item)->log->n_alive--;
        free(item);
}

static bool finish(void *item, void *userdata) {
        size_t position = ((Item *) item)->position;
        Log *log = userdata;

        log->n_out_of_order += position != log->n_finished++;
        discard(item);
        return position != log->last;
}

static void test_items_are_finished_in_order_and_none_is_left(void **state) {
        for (size_t n = 0; n <= 12; n++)
                for (size_t last = 0; last <= n; last++) {
                        Log log = { last };

                        pipeline_run(&(Pipeline){ n, prepare, finish, discard, &log });
                        assert_int_equal(log.n_finished, MIN(last + 1, n));
                        assert_int_equal(log.n_out_of_order, 0);
                        assert_int_equal(log.n_alive, 0);
                }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_items_are_finished_in_order_and_none_is_left),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
