/* Leaves `new` by exceptions and by longjmp(), and then allocates under a seccomp filter that kills for any system call
 * that an allocator has no need of. keep_new() ends with 64 MiB. The argument is as for habits.c. */
#include <csetjmp>
#include <cstddef>
#include <cstdio>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <new>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static char *volatile last;
static volatile size_t too_much = size_t(1) << 60;
static jmp_buf back;

extern "C" __attribute__((noinline)) void keep_new() {
        for (int i = 0; i < 2048; i++)
                last = new char[32 * 1024];
}

extern "C" __attribute__((noinline)) void drop_new() {
        for (int i = 0; i < 2048; i++) {
                last = new char[32 * 1024];
                delete[] last;
        }
}

extern "C" int leap() {
        volatile int n_left = 0;

        for (int i = 0; i < 10; i++)
                try {
                        last = new char[too_much];
                } catch (const std::bad_alloc &) {
                        n_left = n_left + 1;
                }
        std::set_new_handler([] { longjmp(back, 1); });
        if (setjmp(back))
                n_left = n_left + 1;
        else
                last = new char[too_much];
        std::set_new_handler(nullptr);
        return n_left;
}

int main(int argc, char **argv) {
        sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                ALLOW(brk),
                ALLOW(mmap),
                ALLOW(munmap),
                ALLOW(madvise),
                ALLOW(clock_gettime),
                ALLOW(getpid),
                ALLOW(read),
                ALLOW(write),
                ALLOW(exit_group),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        };
        sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };
        char byte;

        if (argc > 1 && (write(1, "ready\n", 6) < 0 || read(0, &byte, 1) < 0))
                return 1;
        if (leap() != 11 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
                return 1;
        keep_new();
        drop_new();
        _exit(argc > 1 && (write(1, "ready\n", 6) < 0 || read(0, &byte, 1) < 0));
}
