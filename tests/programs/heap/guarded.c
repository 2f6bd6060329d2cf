/* Forks, and then allocates in a second thread, under a seccomp filter that kills for the system calls that the
 * kernel's probes can make in a process's name. keep() ends with 16 MiB. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYS_URETPROBE 335
#define SYS_UPROBE 336
#define FORBID(number) \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

static void *volatile last;

__attribute__((noinline)) static void keep(void) {
        last = malloc(8 << 20);
}

__attribute__((noinline)) static void drop(void) {
        last = malloc(8 << 20);
        free(last);
        last = NULL;
}

static void *work(void *unused) {
        keep(), drop(), keep();
        return NULL;
}

int main(void) {
        struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                FORBID(SYS_URETPROBE),
                FORBID(SYS_UPROBE),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        pthread_t thread;
        int status;

        if (fork() == 0) {
                drop();
                _exit(0);
        }
        return wait(&status) < 0 || status != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
               prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                     &(struct sock_fprog){ sizeof(rules) / sizeof(*rules), rules }) < 0 ||
               pthread_create(&thread, NULL, work, NULL) != 0 || pthread_join(thread, NULL) != 0;
}
