#include "daemon/serve/listener.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "proto/base/macro.h"
#include "proto/base/memory.h"

static int new_socket(void) {
        return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int remove_stale(const struct sockaddr_un *address, Error *error) {
        _cleanup_close_ int probe = new_socket();
        const char *path = address->sun_path;
        struct stat status;

        if (lstat(path, &status) < 0)
                return 0;
        if (!S_ISSOCK(status.st_mode))
                return error_set(error, EEXIST, "socket", "%s exists and is not a socket: choose another --socket",
                                 path);
        if (connect(probe, address, sizeof(*address)) == 0 || errno != ECONNREFUSED)
                return error_set(error, EADDRINUSE, "socket",
                                 "a daemon is already listening on %s: stop it, or choose another --socket", path);
        return unlink(path) < 0 ? error_set(error, errno, "socket", "cannot remove the stale socket %s: %m", path) : 0;
}

/* Any local user may connect, whatever the umask. */
static int bind_public(int fd, const struct sockaddr_un *address) {
        _cleanup_free_ char *folder = string_copy(address->sun_path);
        mode_t mask = umask(0);

        mkdir(dirname(folder), 0755);
        umask(0111);

        int r = bind(fd, address, sizeof(*address)) < 0 || listen(fd, SOMAXCONN) < 0 ? -errno : 0;
        umask(mask);
        return r;
}

int listener_open(Listener *listener, const char *path, Error *error) {
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        struct stat status = {};
        int r;

        *listener = (Listener){ .fd = -1 };
        if (sd_listen_fds(1) > 0) {
                if (sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0)
                        return error_set(error, EINVAL, "socket", "systemd passed no listening Unix stream socket");
                listener->fd = SD_LISTEN_FDS_START;
                fcntl(listener->fd, F_SETFL, O_NONBLOCK);
                return 0;
        }

        if (strlen(path) >= sizeof(address.sun_path))
                return error_set(error, ENAMETOOLONG, "socket", "a socket's path can have %zu bytes, and %s has more",
                                 sizeof(address.sun_path) - 1, path);
        strcpy(address.sun_path, path);
        r = remove_stale(&address, error);
        if (r < 0)
                return r;

        listener->fd = new_socket();
        r = listener->fd < 0 ? -errno : bind_public(listener->fd, &address);
        if (r < 0)
                return error_set(error, r, "socket", "cannot listen on %s: %m", path);
        lstat(path, &status);
        listener->path = string_copy(path);
        listener->inode = status.st_ino;
        return 0;
}

void listener_close(Listener *listener) {
        struct stat status;

        /* Another daemon may have the name by now. */
        if (listener->path && lstat(listener->path, &status) == 0 && status.st_ino == listener->inode)
                unlink(listener->path);
        free(TAKE_PTR(listener->path));
        closep(&listener->fd);
}
