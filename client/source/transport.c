#include "client/source/transport.h"

#include <inttypes.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "client/base/shell.h"
#include "proto/base/array.h"
#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"

#define START_POLL_USEC 5000

static int socket_connect(const char *path, uint64_t timeout_ns) {
        _cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        struct timeval timeout = { (time_t) (timeout_ns / NS_PER_SEC), (long) (timeout_ns % NS_PER_SEC / NS_PER_USEC) };
        struct sockaddr_un address = { .sun_family = AF_UNIX };

        if (strlen(path) >= sizeof(address.sun_path))
                return -ENAMETOOLONG;
        strcpy(address.sun_path, path);
        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
            TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *) &address, sizeof(address))) < 0)
                return errno == EAGAIN ? -ETIMEDOUT : -errno;
        return TAKE_FD(fd);
}

static bool nobody_listens(int r) {
        return r == -ENOENT || r == -ECONNREFUSED;
}

/* The daemon that was built or installed with this client; else whichever is in $PATH. */
static char *daemon_find(void) {
        static const char *const folders[] = { ".", "../daemon", "../sbin" };
        _cleanup_free_ char *self = realpath("/proc/self/exe", NULL);
        const char *home = self ? dirname(self) : NULL;

        for (size_t i = 0; home && i < ELEMENTSOF(folders); i++) {
                _cleanup_free_ char *path = string_format("%s/%s/cpuprofd", home, folders[i]);

                if (access(path, X_OK) == 0)
                        return TAKE_PTR(path);
        }
        return string_copy("cpuprofd");
}

static int daemon_start(const char *path, uint64_t timeout_ns, Child *daemon, Error *error) {
        _cleanup_free_ char *program = daemon_find();
        const char *argv[] = { program, "--socket", path, "--history", "no", "--exit-with-parent", NULL };
        uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + timeout_ns;
        char words[400];
        int r;

        r = child_start(daemon, argv, -1);
        if (r < 0)
                return error_set(error, r, "no-daemon", "no daemon is running, and %s cannot be started: %m", program);

        while (nobody_listens(r = socket_connect(path, timeout_ns))) {
                if (child_has_exited(daemon))
                        return error_set(error, ECHILD, "no-daemon", "cannot start a daemon: %s",
                                         child_last_error(daemon, words, sizeof(words)));
                if (clock_now_ns(CLOCK_MONOTONIC) > deadline_ns)
                        return error_set(error, ETIMEDOUT, "timeout", "%s did not start in %gs; raise --timeout",
                                         program, ns_to_seconds(timeout_ns));
                usleep(START_POLL_USEC);
        }
        return r < 0 ? error_set(error, r, "no-daemon", "cannot connect to %s: %m", path) : r;
}

int transport_open_local(const Endpoint *endpoint, bool may_start_daemon, Child *ret_daemon, Error *error) {
        int r = socket_connect(endpoint->socket, endpoint->timeout_ns);

        if (r >= 0)
                return r;
        if (!nobody_listens(r))
                return error_set(error, r, "no-daemon",
                                 "cannot connect to %s: %m; 'cpuprof doctor' looks for the cause", endpoint->socket);
        if (!endpoint->socket_is_default)
                return error_set(error, r, "no-daemon",
                                 "no daemon is running at %s (%m); start one with 'sudo cpuprofd --socket %s'",
                                 endpoint->socket, endpoint->socket);

        if (geteuid() == 0) {
                /* Only root can make a file in /run. The name lets this process's later connections find it too. */
                _cleanup_free_ char *path = string_format("/run/cpuprof-private-%d.sock", getpid());
                int fd = socket_connect(path, endpoint->timeout_ns);

                if (fd >= 0)
                        return fd;
                if (may_start_daemon)
                        return daemon_start(path, endpoint->timeout_ns, ret_daemon, error);
        }
        return error_set(error, r, "no-daemon",
                         "no daemon is running at %s; start it with 'sudo systemctl enable --now cpuprofd' or "
                         "'sudo cpuprofd', or run 'sudo cpuprof top', which needs none",
                         endpoint->socket);
}

/* Cuts ":PORT" off `host` and returns the port, or NULL. An IPv6 address has more colons, and no port. */
static const char *host_cut_port(char *host) {
        char *colon = strchr(host, ':');
        uint64_t port;

        if (!colon || parse_number(colon + 1, 1, UINT16_MAX, &port) < 0)
                return NULL;
        *colon = 0;
        return colon + 1;
}

int transport_open_ssh(const Endpoint *endpoint, Child *ret_ssh, Error *error) {
        _cleanup_free_ char *host = string_copy(endpoint->host), *socket = shell_quote(endpoint->socket);
        _cleanup_free_ char *timeout = string_format("-oConnectTimeout=%" PRIu64,
                                                     MIN(endpoint->timeout_ns / NS_PER_SEC + 1, (uint64_t) INT16_MAX));
        _cleanup_(array_cleanup) ARRAY(const char *) argv = {};
        const char *port = host_cut_port(host);
        int fds[2], r;

        array_append(&argv, ((const char *[]){ "ssh", "-xT", timeout, "-p", port }), port ? 5 : 3);
        array_append(&argv, ((const char *[]){ "--", host, "cpuprof", "bridge", "--socket", socket }),
                     endpoint->socket_is_default ? 4 : 6);
        array_push(&argv, NULL);

        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
                return error_set(error, errno, "no-daemon", "cannot make a socket for ssh: %m");
        r = child_start(ret_ssh, argv.items, fds[1]);
        close(fds[1]);
        if (r < 0) {
                close(fds[0]);
                return error_set(error, r, "no-daemon", "cannot run ssh, which --host needs: %m");
        }
        return fds[0];
}
