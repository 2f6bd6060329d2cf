#include "daemon/broker/subprocess.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <spawn.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define FIRST_FD 3

/* It starts with the daemon's privileges, so a file that another user has put in a shared folder will not do. */
int subprocess_open_program(const char *bin_dir, Error *error) {
        static const char *const folders[] = { ".", RESOLVER_DIR_FROM_BINDIR };
        _cleanup_free_ char *daemon = realpath("/proc/self/exe", NULL);
        struct stat own, found;

        if (!daemon || stat(daemon, &own) < 0)
                return error_set(error, errno, "resolver", "cannot find the daemon's own file: %m");

        bin_dir = bin_dir ?: dirname(daemon);
        for (size_t i = 0; i < ELEMENTSOF(folders); i++) {
                _cleanup_free_ char *path = string_format("%s/%s/cpuprof-resolver", bin_dir, folders[i]);
                _cleanup_close_ int fd = open(path, O_PATH | O_CLOEXEC);

                if (fd >= 0 && fstat(fd, &found) == 0 && (found.st_uid == 0 || found.st_uid == own.st_uid))
                        return TAKE_FD(fd);
        }
        return error_set(error, ENOENT, "resolver",
                         "neither %s nor %s/" RESOLVER_DIR_FROM_BINDIR
                         " has a cpuprof-resolver that belongs to root or "
                         "to the owner of cpuprofd; install the two together",
                         bin_dir, bin_dir);
}

pid_t subprocess_spawn(char *const arguments[], const int *fds, int n_fds) {
        _cleanup_free_ char *program = string_format("/proc/self/fd/%d", FIRST_FD + n_fds - 1);
        posix_spawn_file_actions_t actions;
        int spare = FIRST_FD + n_fds, r;
        pid_t pid;

        /* By way of numbers above them all, as one may be in another's place. */
        for (int i = 0; i < n_fds; i++)
                spare = MAX(spare, fds[i] + 1);
        posix_spawn_file_actions_init(&actions);
        for (int i = 0; i < n_fds; i++)
                posix_spawn_file_actions_adddup2(&actions, fds[i], spare + i);
        for (int i = 0; i < n_fds; i++)
                posix_spawn_file_actions_adddup2(&actions, spare + i, FIRST_FD + i);
        posix_spawn_file_actions_addclosefrom_np(&actions, FIRST_FD + n_fds);
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
        posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);

        r = posix_spawn(&pid, program, &actions, NULL, arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
        return r == 0 ? pid : -r;
}

/* The event loop owns the source, so that it outlives a Subprocess that was killed. */
static int on_exited(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        Subprocess *process = userdata;
        siginfo_t info = {};

        waitid(P_PIDFD, (id_t) fd, &info, WEXITED | WNOHANG);
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        sd_event_source_set_floating(source, false);
        if (process) {
                process->pid = 0;
                process->exited(process->userdata, &info);
        }
        return 0;
}

int subprocess_start(Subprocess *process, sd_event *event, char *const arguments[], const int *fds, size_t n_fds) {
        pid_t pid = subprocess_spawn(arguments, fds, (int) n_fds);

        if (pid < 0)
                return pid;

        _cleanup_close_ int fd = (int) syscall(SYS_pidfd_open, pid, 0);
        int r = fd < 0 ? -errno : sd_event_add_io(event, &process->source, fd, EPOLLIN, on_exited, process);
        if (r < 0) {
                kill(pid, SIGKILL);
                waitpid(pid, NULL, 0);
                return r;
        }
        sd_event_source_set_io_fd_own(process->source, TAKE_FD(fd) >= 0);
        sd_event_source_set_floating(process->source, true);
        sd_event_source_unref(process->source);
        process->pid = pid;
        return 0;
}

void subprocess_kill(Subprocess *process, int wait_msec) {
        if (!process->pid)
                return;

        struct pollfd ended = { .fd = sd_event_source_get_io_fd(process->source), .events = POLLIN };
        kill(EXCHANGE(process->pid, 0), SIGKILL);
        sd_event_source_set_userdata(process->source, NULL);
        if (poll(&ended, 1, wait_msec) > 0)
                on_exited(process->source, ended.fd, EPOLLIN, NULL);
}
