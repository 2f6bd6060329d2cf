/* foreign NAME: spends its time in, or under, a kind of code that no compiler has written. For x86-64. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <gmp.h>
#include <pcre2.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../burn.h"

#define REPEAT for (double end = thread_seconds() + 0.2; thread_seconds() < end;)

typedef void Function(void);

static DISTINCT void work(void) {
        BURN(0.2);
}

static DISTINCT void multiply(void) {
        mpz_t factor, product;

        mpz_inits(factor, product, NULL);
        mpz_ui_pow_ui(factor, 3, 20000);
        REPEAT
        for (int i = 0; i < 50; i++)
                mpz_mul(product, factor, factor);
}

static DISTINCT void match(void) {
        static PCRE2_UCHAR text[100000];
        pcre2_match_data *found = pcre2_match_data_create(8, NULL);
        PCRE2_SIZE offset;
        int error;
        pcre2_code *code = pcre2_compile((PCRE2_SPTR) "(\\w+)\\s+(\\w+)\\s+\\d{3}", PCRE2_ZERO_TERMINATED, 0, &error,
                                         &offset, NULL);

        for (size_t i = 0; i < sizeof(text); i++)
                text[i] = i % 7 ? 'a' + i % 23 : ' ';
        pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
        REPEAT
        pcre2_match(code, text, sizeof(text), 0, 0, found, NULL);
}

/* As Python's: it leaves the frame pointer as its caller had it. */
static DISTINCT void trampoline(void) {
        static const char code[] = "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3"; /* sub; call *%rdi; add; ret */
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        memcpy(page, code, sizeof(code));
        mprotect(page, 4096, PROT_READ | PROT_EXEC);
        ((void (*)(Function *)) page)(work);
}

/* `start_fiber` has a function return to the given address, on another stack. `fiber_end` follows no call. */
void start_fiber(Function *entry, void *top, Function *return_address), fiber_end(void), mistaken(Function *callee);
__asm__(".text; start_fiber: mov %rsi, %rsp; push %rdx; jmp *%rdi; .fill 16, 1, 0xcc; fiber_end: hlt;"
        /* Its tables leave out a word that it pushes, which is 0. */
        ".type mistaken, @function; mistaken: .cfi_startproc; push $0; call *%rdi; pop %rax; ret; .cfi_endproc;"
        ".size mistaken, . - mistaken");

static _Alignas(16) char fiber_stack[16384];

static DISTINCT void fiber_main(void) {
        work();
        _exit(0);
}

static DISTINCT void fiber_to_zero(void) {
        start_fiber(fiber_main, fiber_stack + sizeof(fiber_stack), NULL);
}

static DISTINCT void fiber_to_stub(void) {
        start_fiber(fiber_main, fiber_stack + sizeof(fiber_stack), fiber_end);
}

static DISTINCT void wrong_tables(void) {
        mistaken(work);
}

#define KIND(name) \
        { #name, name }

DISTINCT int main(int argc, char **argv) {
        static const struct {
                const char *name;
                Function *run;
        } kinds[] = {
                KIND(multiply),      KIND(match),         KIND(trampoline),
                KIND(fiber_to_zero), KIND(fiber_to_stub), KIND(wrong_tables),
        };

        for (size_t i = 0; argc > 1 && i < sizeof(kinds) / sizeof(kinds[0]); i++)
                if (strcmp(kinds[i].name, argv[1]) == 0) {
                        kinds[i].run();
                        return 0;
                }
        return 2;
}
