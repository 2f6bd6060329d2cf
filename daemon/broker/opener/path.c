#include "daemon/broker/opener/path.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "proto/base/array.h"
#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define LINKS_MAX 40
#define DEPTH_MAX 128

typedef struct PathWalk {
        int root_fd;
        ARRAY(int) folders; /* from below the root to here */
        uid_t reader;
        char *text, *rest;
        unsigned n_links;
} PathWalk;

void found_deinit(Found *found) {
        closep(&found->fd);
}

int found_open(const Found *found) {
        char path[48];

        snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", found->fd);
        return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

FileIdentity found_identity(const Found *found) {
        const struct stat *status = &found->status;

        return (FileIdentity){ status->st_dev, status->st_ino, (uint64_t) status->st_size,
                               timespec_ns(status->st_ctim) };
}

static void walk_leave_folders(PathWalk *walk, size_t n) {
        for (; n > 0 && walk->folders.n > 0; n--)
                close(walk->folders.items[--walk->folders.n]);
}

static void walk_deinit(PathWalk *walk) {
        walk_leave_folders(walk, SIZE_MAX);
        array_deinit(&walk->folders);
        free(walk->text);
}

static void walk_pass(PathWalk *walk, const struct stat *status, mode_t for_all) {
        if ((status->st_mode & for_all) != for_all)
                walk->reader = walk->reader == READER_ANY || walk->reader == status->st_uid ? status->st_uid : 0;
}

static int walk_follow_link(PathWalk *walk, int fd) {
        char target[PATH_MAX];
        ssize_t n = readlinkat(fd, "", target, sizeof(target) - 1);

        if (n <= 0 || walk->n_links++ == LINKS_MAX)
                return -ELOOP;
        target[n] = '\0';
        if (target[0] == '/')
                walk_leave_folders(walk, SIZE_MAX);

        char *text = walk->rest ? string_format("%s/%s", target, walk->rest) : string_copy(target);
        free(walk->text);
        walk->text = walk->rest = text;
        return 0;
}

/* Most paths that are tried do not exist, and the kernel can tell that in one call, unless a sandbox refuses it. */
static bool path_is_missing(int root_fd, const char *path) {
        struct open_how how = {
                .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
        };
        _cleanup_close_ int fd = (int) syscall(SYS_openat2, root_fd, path, &how, sizeof(how));

        return fd < 0 && errno == ENOENT;
}

int path_find(int root_fd, const char *path, bool follow_last, Found *ret_found) {
        _cleanup_(walk_deinit) PathWalk walk = { .root_fd = root_fd, .reader = READER_ANY, .text = string_copy(path) };

        if (root_fd < 0 || path_is_missing(root_fd, path))
                return -ENOENT;

        walk.rest = walk.text;
        for (const char *name; (name = strsep(&walk.rest, "/"));) {
                struct stat status;

                if (strcmp(name, "..") == 0)
                        walk_leave_folders(&walk, 1);
                if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
                        continue;

                int folder = walk.folders.n > 0 ? walk.folders.items[walk.folders.n - 1] : root_fd;
                _cleanup_close_ int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
                if (fd < 0 || fstat(fd, &status) < 0)
                        return -errno;

                if (S_ISLNK(status.st_mode) && (walk.rest || follow_last)) {
                        if (walk_follow_link(&walk, fd) < 0)
                                return -ELOOP;
                } else if (S_ISDIR(status.st_mode) && walk.folders.n < DEPTH_MAX) {
                        walk_pass(&walk, &status, S_IXGRP | S_IXOTH);
                        array_push(&walk.folders, TAKE_FD(fd));
                } else if (S_ISREG(status.st_mode) && !walk.rest) {
                        walk_pass(&walk, &status, S_IRGRP | S_IROTH);
                        *ret_found = (Found){ TAKE_FD(fd), status, walk.reader };
                        return 0;
                } else
                        break;
        }
        return -EINVAL;
}

int path_find_magic(const char *path, Found *ret_found) {
        _cleanup_close_ int fd = open(path, O_PATH | O_CLOEXEC);
        struct stat status;

        if (fd < 0 || fstat(fd, &status) < 0)
                return -errno;
        if (!S_ISREG(status.st_mode))
                return -EINVAL;

        *ret_found = (Found){ TAKE_FD(fd), status, READER_ANY };
        return 0;
}
