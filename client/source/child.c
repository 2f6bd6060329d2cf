#include "client/source/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "proto/base/macro.h"
#include "proto/base/text.h"

#define STOP_TIMEOUT_MSEC 5000

int child_start(Child *child, const char *const *argv, int io_fd) {
        _cleanup_close_ int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
        posix_spawn_file_actions_t actions;
        posix_spawnattr_t attributes;
        sigset_t none;
        int r;

        *child = (Child){ .stderr_fd = memfd_create("stderr", MFD_CLOEXEC) };
        if (child->stderr_fd < 0 || null_fd < 0)
                return -errno;

        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, io_fd < 0 ? null_fd : io_fd, STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, io_fd < 0 ? null_fd : io_fd, STDOUT_FILENO);
        posix_spawn_file_actions_adddup2(&actions, child->stderr_fd, STDERR_FILENO);
        sigemptyset(&none);
        posix_spawnattr_init(&attributes);
        posix_spawnattr_setsigmask(&attributes, &none);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | (io_fd < 0 ? POSIX_SPAWN_SETSID : 0));

        r = posix_spawnp(&child->pid, argv[0], &actions, &attributes, (char **) argv, environ);
        posix_spawnattr_destroy(&attributes);
        posix_spawn_file_actions_destroy(&actions);
        return -r;
}

bool child_has_exited(Child *child) {
        if (child->pid > 0 && waitpid(child->pid, NULL, WNOHANG) != 0)
                child->pid = 0;
        return child->pid == 0;
}

void child_stop(Child *child) {
        for (int waited_msec = 0; !child_has_exited(child); waited_msec++) {
                if (waited_msec == 0 || waited_msec == STOP_TIMEOUT_MSEC)
                        kill(child->pid, waited_msec ? SIGKILL : SIGTERM);
                usleep(1000);
        }
        closep(&child->stderr_fd);
}

const char *child_last_error(const Child *child, char *buffer, size_t size) {
        struct stat st;
        ssize_t n = 0;

        if (fstat(child->stderr_fd, &st) == 0)
                n = pread(child->stderr_fd, buffer, size - 1, MAX(st.st_size - (off_t) (size - 1), 0));
        while (n > 0 && strchr("\r\n", buffer[n - 1]))
                n--;
        buffer[MAX(n, 0)] = 0;

        const char *newline = strrchr(buffer, '\n'), *line = newline ? newline + 1 : buffer;
        return text_after(line, "cpuprofd: ") ?: text_after(line, "cpuprof: ") ?: line;
}
