/* shapes NAME: reaches work() by way of a stack of the shape that is named. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "../burn.h"

#ifndef SECONDS
#define SECONDS 0.15
#endif

static DISTINCT void work(void) {
        BURN(SECONDS);
}

static DISTINCT int descend(int depth, size_t frame_bytes) {
        volatile char *pad = alloca(frame_bytes);

        pad[0] = (char) depth;
        if (depth == 0)
                work();
        else
                descend(depth - 1, frame_bytes);
        return pad[0];
}

static DISTINCT void deep(void) {
        descend(2000, 8);
}

/* Most of its pages are never touched. */
static DISTINCT void wide(void) {
        descend(3, 70000);
}

static DISTINCT void too_wide(void) {
        descend(3, 1000000);
}

/* Its CFA is a DWARF expression. */
static DISTINCT void realigned(void) {
        volatile size_t size = 100;
        volatile char aligned[64] __attribute__((aligned(64))), *more = alloca(size);

        aligned[0] = more[0] = 1;
        work();
        more[0] = aligned[0];
}

static DISTINCT void on_signal(int number) {
        work();
        _exit(0);
}

static DISTINCT void on_first_signal(int number) {
        raise(SIGUSR1);
}

static void handle(int number, void (*handler)(int), int flags) {
        sigaction(number, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
}

static DISTINCT void signalled(void) {
        handle(SIGUSR1, on_signal, 0);
        raise(SIGUSR1);
}

static DISTINCT void signalled_twice(void) {
        handle(SIGUSR1, on_signal, SA_SIGINFO);
        handle(SIGUSR2, on_first_signal, 0);
        raise(SIGUSR2);
}

static DISTINCT void alternate(void) {
        sigaltstack(&(stack_t){ .ss_sp = malloc(100000), .ss_size = 100000 }, NULL);
        handle(SIGUSR1, on_signal, SA_ONSTACK);
        raise(SIGUSR1);
}

static DISTINCT void trap_at_once(void) {
        __builtin_trap();
}

/* The signal comes at a function's first instruction, so the byte before is another's. */
static DISTINCT void trapped(void) {
        handle(SIGILL, on_signal, 0);
        handle(SIGTRAP, on_signal, 0);
        trap_at_once();
}

static DISTINCT __attribute__((noreturn)) void leave(void) {
        work();
        _exit(0);
}

/* The call is its last instruction. */
static DISTINCT void never_returns(void) {
        leave();
}

static DISTINCT void *thread_main(void *unused) {
        work();
        return unused;
}

static DISTINCT void *orphan_main(void *main_thread) {
        pthread_join(*(pthread_t *) main_thread, NULL);
        work();
        _exit(0);
}

static DISTINCT void threaded(void) {
        pthread_t thread;

        pthread_create(&thread, NULL, thread_main, NULL);
        pthread_join(thread, NULL);
}

static DISTINCT void orphaned(void) {
        static pthread_t main_thread;
        pthread_t thread;

        main_thread = pthread_self();
        pthread_create(&thread, NULL, orphan_main, &main_thread);
        syscall(SYS_exit, 0);
}

static DISTINCT void forked(void) {
        if (fork() == 0)
                leave();
        wait(NULL);
}

static DISTINCT void coroutine_main(void) {
        work();
}

static DISTINCT void coroutine(void) {
        ucontext_t caller, callee;

        getcontext(&callee);
        callee.uc_stack = (stack_t){ .ss_sp = malloc(50000), .ss_size = 50000 };
        callee.uc_link = &caller;
        makecontext(&callee, coroutine_main, 0);
        swapcontext(&caller, &callee);
}

static DISTINCT void in_vdso(void) {
        struct timespec now;

        while (thread_seconds() < SECONDS)
                for (int i = 0; i < 10000; i++)
                        clock_gettime(CLOCK_MONOTONIC, &now);
}

static DISTINCT void in_kernel(void) {
        while (thread_seconds() < SECONDS)
                getppid();
}

static DISTINCT void count(void) {
        for (int i = 0; i < 1000000; i++)
                __asm__ volatile("");
}

/* Its callee has no frame pointer, even where the others do. */
static DISTINCT void in_leaf(void) {
        while (thread_seconds() < SECONDS)
                count();
}

#define SHAPE(name) \
        { #name, name }

DISTINCT int main(int argc, char **argv) {
        static const struct {
                const char *name;
                void (*run)(void);
        } shapes[] = {
                SHAPE(deep),      SHAPE(wide),      SHAPE(too_wide),
                SHAPE(realigned), SHAPE(signalled), SHAPE(signalled_twice),
                SHAPE(alternate), SHAPE(trapped),   SHAPE(never_returns),
                SHAPE(threaded),  SHAPE(orphaned),  SHAPE(forked),
                SHAPE(coroutine), SHAPE(in_vdso),   SHAPE(in_kernel),
                SHAPE(in_leaf),
        };

        for (size_t i = 0; argc > 1 && i < sizeof(shapes) / sizeof(shapes[0]); i++)
                if (strcmp(shapes[i].name, argv[1]) == 0) {
                        shapes[i].run();
                        return 0;
                }
        return 2;
}
