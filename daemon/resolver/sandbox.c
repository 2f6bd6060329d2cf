#include "daemon/resolver/sandbox.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "daemon/channel/messages.h"
#include "proto/base/macro.h"

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

static const int allowed_calls[] = {
        SCMP_SYS(read),           SCMP_SYS(pread64),       SCMP_SYS(lseek),           SCMP_SYS(fstat),
        SCMP_SYS(close),          SCMP_SYS(recvmsg),       SCMP_SYS(recvfrom),        SCMP_SYS(brk),
        SCMP_SYS(munmap),         SCMP_SYS(mremap),        SCMP_SYS(madvise),         SCMP_SYS(futex),
        SCMP_SYS(getrandom),      SCMP_SYS(clock_gettime), SCMP_SYS(restart_syscall), SCMP_SYS(rt_sigreturn),
        SCMP_SYS(rt_sigprocmask), SCMP_SYS(getpid),        SCMP_SYS(gettid),          SCMP_SYS(exit),
        SCMP_SYS(exit_group),     SCMP_SYS(sigaltstack), /* AddressSanitizer calls it before _exit() */
};

int sandbox_drop_privileges(Error *error) {
        struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
        struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

        /* Emptying the bounding set needs a capability of its own; without new privileges, it is only a safeguard. */
        for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
                capability++;
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, none) < 0)
                return error_set(error, errno, "sandbox", "cannot drop capabilities: %m");
        return 0;
}

/* Refused calls fail rather than kill: libdw may look for split DWARF by itself, and carries on without it. */
static int filter_load(int socket_fd) {
        _cleanup_(seccomp_releasep) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
        const struct {
                int call;
                struct scmp_arg_cmp condition;
        } limited_calls[] = {
                { SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
                { SCMP_SYS(mprotect), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
                { SCMP_SYS(fcntl), SCMP_A1(SCMP_CMP_EQ, F_DUPFD_CLOEXEC) },
                { SCMP_SYS(sendto), SCMP_A0(SCMP_CMP_EQ, socket_fd) },
                { SCMP_SYS(sendto), SCMP_A0(SCMP_CMP_EQ, CHILD_FD_MEMORY) },
                { SCMP_SYS(write), SCMP_A0(SCMP_CMP_EQ, STDERR_FILENO) },
        };
        int r = filter ? 0 : -ENOMEM;

        for (size_t i = 0; i < ELEMENTSOF(allowed_calls) && r >= 0; i++)
                r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
        for (size_t i = 0; i < ELEMENTSOF(limited_calls) && r >= 0; i++)
                r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, limited_calls[i].call, 1, limited_calls[i].condition);
        return r < 0 ? r : seccomp_load(filter);
}

int sandbox_enter(int socket_fd, Error *error) {
        int r = sandbox_drop_privileges(error);

        if (r < 0)
                return r;

        /* A core dump would put users' stacks on the disk. */
        if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
                return error_set(error, errno, "sandbox", "cannot turn off core dumps: %m");

        r = filter_load(socket_fd);
        if (r < 0)
                return error_set(error, r, "sandbox", "cannot load the seccomp filter: %m");
        return 0;
}
