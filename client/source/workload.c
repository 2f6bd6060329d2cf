#include "client/source/workload.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "client/base/shell.h"
#include "proto/base/array.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define EXIT_TIMEOUT_MSEC 2000
#define LOADER_STOPS_MAX 100000

enum {
        EXIT_NOT_EXECUTABLE = 126,
        EXIT_NOT_FOUND = 127,
        EXIT_SIGNALLED = 128,
};

/* Waits for a byte on `gate_fd`, so a client that dies first runs nothing. The socket closes on exec, or else gets
 * errno. */
__attribute__((noreturn)) static void run_child(char **argv, int gate_fd) {
        char go;

        if (TEMP_FAILURE_RETRY(read(gate_fd, &go, 1)) != 1)
                _exit(EXIT_SUCCESS);
        execvp(argv[0], argv);

        int failure = errno;
        send(gate_fd, &failure, sizeof(failure), MSG_NOSIGNAL);
        _exit(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

int workload_prepare(Workload *workload, char **argv, Error *error) {
        int gate[2];

        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
                return error_set(error, errno, "failed", "cannot start %s: %m", argv[0]);
        signal(SIGCHLD, SIG_DFL); /* if it were ignored, there would be no status to wait for */

        _cleanup_close_ int ours = gate[0], theirs = gate[1];
        pid_t pid = fork();
        if (pid < 0)
                return error_set(error, errno, "failed", "cannot start %s: %m", argv[0]);
        if (pid == 0) {
                close(ours);
                run_child(argv, theirs);
        }
        *workload = (Workload){ .pid = pid, .name = argv[0], .gate_fd = TAKE_FD(ours) };
        return 0;
}

static bool workload_wait(Workload *workload, int options) {
        int status;

        if (!workload->ended && TEMP_FAILURE_RETRY(wait4(workload->pid, &status, options, &workload->usage)) > 0) {
                workload->ended = true;
                workload->status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
        }
        return workload->ended;
}

bool workload_has_ended(Workload *workload) {
        return workload_wait(workload, WNOHANG);
}

static void workload_open_gate(Workload *workload) {
        if (!EXCHANGE(workload->is_past_gate, true))
                send(workload->gate_fd, "", 1, MSG_NOSIGNAL);
}

/* Waits for the next stop of this kind, and passes on the signals that come first. False if it has ended. */
static bool trace_until(pid_t pid, int stop, enum __ptrace_request resume) {
        siginfo_t info = {};

        while (TEMP_FAILURE_RETRY(waitid(P_PID, (id_t) pid, &info, WEXITED | WSTOPPED | WNOWAIT)) == 0 &&
               info.si_code == CLD_TRAPPED && info.si_status != stop)
                ptrace(resume, pid, 0L, info.si_status >> 8 ? 0L : (long) info.si_status);
        return info.si_code == CLD_TRAPPED;
}

/* A program with 32-bit words seems to have none. */
static bool has_loader(pid_t pid) {
        _cleanup_free_ char *path = string_format("/proc/%d/auxv", pid);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
        Elf64_auxv_t vector[64] = {};

        if (read(fd, vector, sizeof(vector)) > 0)
                for (size_t i = 0; i < ELEMENTSOF(vector); i++)
                        if (vector[i].a_type == AT_BASE)
                                return vector[i].a_un.a_val != 0;
        return false;
}

/* The loaders of glibc and musl set up the first thread once the C library is mapped, and before any of it has run. */
static void trace_loader(pid_t pid) {
        struct __ptrace_syscall_info call;

        for (int i = 0; i < LOADER_STOPS_MAX; i++)
                if (ptrace(PTRACE_SYSCALL, pid, 0L, 0L) < 0 || !trace_until(pid, SIGTRAP | 0x80, PTRACE_SYSCALL) ||
                    ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(call), &call) < 0 ||
                    (call.op == PTRACE_SYSCALL_INFO_ENTRY &&
                     (call.entry.nr == SYS_set_tid_address || call.entry.nr == SYS_exit_group)))
                        return;
}

/* If the client dies meanwhile, so does the command. */
int workload_advance(Workload *workload, WorkloadHold hold, Error *error) {
        if (ptrace(PTRACE_SEIZE, workload->pid, 0L,
                   (long) (PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)) < 0)
                return 0;
        workload_open_gate(workload);
        if (!trace_until(workload->pid, SIGTRAP | PTRACE_EVENT_EXEC << 8, PTRACE_CONT))
                return workload_release(workload, error);
        if (hold == HOLD_AFTER_LOADING && has_loader(workload->pid))
                trace_loader(workload->pid);
        return 0;
}

int workload_release(Workload *workload, Error *error) {
        if (workload->is_past_gate)
                ptrace(PTRACE_DETACH, workload->pid, 0L, 0L);
        workload_open_gate(workload);

        _cleanup_close_ int gate_fd = TAKE_FD(workload->gate_fd);
        int failure;

        workload->released = true;
        if (TEMP_FAILURE_RETRY(read(gate_fd, &failure, sizeof(failure))) != sizeof(failure))
                return 0;

        workload_wait(workload, 0);
        if (failure == ENOENT)
                return error_set(error, failure, "not-found", "cannot run %s: command not found", workload->name);
        return error_set(error, failure, "failed", "cannot run %s: %m", workload->name);
}

static bool ends_soon(Workload *workload) {
        for (int waited_msec = 0; waited_msec < EXIT_TIMEOUT_MSEC && !workload_has_ended(workload); waited_msec++)
                usleep(1000);
        return workload->ended;
}

void workload_end(Workload *workload, int signal) {
        if (signal ? ends_soon(workload) : workload_has_ended(workload))
                return;
        kill(workload->pid, SIGTERM);
        if (ends_soon(workload) && workload->status == EXIT_SIGNALLED + SIGTERM)
                workload->status = EXIT_SUCCESS;
        workload->ended = true;
}

void workload_deinit(Workload *workload) {
        if (workload->pid && !workload->released) {
                if (workload->is_past_gate)
                        kill(workload->pid, SIGKILL);
                closep(&workload->gate_fd);
                workload_wait(workload, 0);
        } else if (workload->pid)
                workload_end(workload, 0);
        *workload = (Workload){};
}

int workload_status(const Workload *workload, bool failed) {
        return workload->status ?: failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

char *workload_describe(char **argv) {
        Bytes line = {};

        for (char **word = argv; *word; word++) {
                _cleanup_free_ char *quoted = shell_quote(*word);

                if (word != argv)
                        array_push(&line, ' ');
                array_append(&line, quoted, strlen(quoted));
        }
        array_push(&line, '\0');
        return line.items;
}

static char *find_program(const char *name) {
        _cleanup_free_ char *folders = string_copy(getenv("PATH") ?: "/bin:/usr/bin");

        for (char *rest = folders, *folder; !strchr(name, '/') && (folder = strsep(&rest, ":"));) {
                _cleanup_free_ char *path = string_format("%s/%s", *folder ? folder : ".", name);

                if (access(path, X_OK) == 0)
                        return TAKE_PTR(path);
        }
        return string_copy(name);
}

bool workload_gains_privileges(const char *name) {
        _cleanup_free_ char *path = find_program(name);
        struct statvfs mount;
        struct stat file;

        if (stat(path, &file) < 0 || !S_ISREG(file.st_mode) || access(path, X_OK) < 0 || statvfs(path, &mount) < 0)
                return false;
        if (access(path, R_OK) < 0)
                return true;
        if (mount.f_flag & ST_NOSUID || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
                return false;
        return (file.st_mode & S_ISUID && file.st_uid != getuid()) ||
               (file.st_mode & S_ISGID && file.st_mode & S_IXGRP && file.st_gid != getgid()) ||
               (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}
