#include "daemon/broker/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "proto/base/macro.h"

#define FIRST_FD 3
#define USUAL_EXIT_MSEC 5

pid_t spawn_self(char *const arguments[], const int *fds, size_t n_fds) {
        posix_spawn_file_actions_t actions;
        int spare = FIRST_FD + (int) n_fds, r;
        pid_t pid;

        /* By way of numbers above them all, as one may be in another's place. */
        for (size_t i = 0; i < n_fds; i++)
                spare = MAX(spare, fds[i] + 1);
        posix_spawn_file_actions_init(&actions);
        for (size_t i = 0; i < n_fds; i++)
                posix_spawn_file_actions_adddup2(&actions, fds[i], spare + (int) i);
        for (size_t i = 0; i < n_fds; i++)
                posix_spawn_file_actions_adddup2(&actions, spare + (int) i, FIRST_FD + (int) i);
        posix_spawn_file_actions_addclosefrom_np(&actions, FIRST_FD + (int) n_fds);
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
        posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);

        /* This link leads to the program that is running, even after an upgrade has replaced its file. */
        r = posix_spawn(&pid, "/proc/self/exe", &actions, NULL, arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
        return r == 0 ? pid : -r;
}

static int on_exit_reap(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        siginfo_t info;

        waitid(P_PIDFD, (id_t) fd, &info, WEXITED | WNOHANG);
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        sd_event_source_set_floating(source, false);
        return 0;
}

void spawn_abandon(sd_event *event, pid_t pid) {
        _cleanup_close_ int fd = (int) syscall(SYS_pidfd_open, pid, 0);
        sd_event_source *source;

        kill(pid, SIGKILL);
        poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, USUAL_EXIT_MSEC);
        if (waitpid(pid, NULL, WNOHANG) != 0 || sd_event_add_io(event, &source, fd, EPOLLIN, on_exit_reap, NULL) < 0)
                return;

        /* The loop owns it from here. */
        sd_event_source_set_io_fd_own(source, TAKE_FD(fd) >= 0);
        sd_event_source_set_floating(source, true);
        sd_event_source_unref(source);
}
