/* Works on another stack, by way of assembly that has no unwind tables and keeps no frame pointer. */
#include "../burn.h"

void call_on_stack(void (*function)(void), void *top);
__asm__(".text; .type call_on_stack, @function; call_on_stack:"
        "push %rbx; mov %rsp, %rbx; mov %rsi, %rsp; call *%rdi; mov %rbx, %rsp; pop %rbx; ret;"
        ".size call_on_stack, . - call_on_stack");

static DISTINCT void work(void) {
        BURN(0.15);
}

int main(void) {
        static _Alignas(16) char stack[16384];

        call_on_stack(work, stack + sizeof(stack) - 64);
        return 0;
}
