/* Works in a coroutine, under a frame that is larger than what is copied of a stack whose end is not known. */
#include <stdlib.h>
#include <ucontext.h>

#include "../burn.h"

#define STACK_BYTES (120 * 1024)

static DISTINCT void work(void) {
        BURN(0.15);
}

static DISTINCT void spacious(void) {
        volatile char room[100 * 1024];

        work();
        room[0] = 0;
}

static DISTINCT void coroutine_main(void) {
        spacious();
        __asm__ volatile("");
}

int main(void) {
        ucontext_t caller, callee;

        getcontext(&callee);
        callee.uc_stack = (stack_t){ .ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES };
        callee.uc_link = &caller;
        makecontext(&callee, coroutine_main, 0);
        return swapcontext(&caller, &callee);
}
