/* Paths that users choose, followed by hand: never out of their root, never through /proc's magic links, and noting
 * which users the permissions on the way admit. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "daemon/broker/opener/request.h"

/* A regular file that is not yet opened for reading, which on a device or a FIFO would have effects. */
typedef struct Found {
        int fd;
        struct stat status;
        uid_t reader; /* as in OpenResult; groups and access lists are not counted */
} Found;

#define FOUND_NONE ((Found){ .fd = -1 })

void found_deinit(Found *found);
/* For reading; or -1. */
int found_open(const Found *found);
FileIdentity found_identity(const Found *found);

/* Fails with -EINVAL on anything but a regular file. */
int path_find(int root_fd, const char *path, bool follow_last, Found *ret_found);
/* For a link in /proc, which leads to a process's own file. */
int path_find_magic(const char *path, Found *ret_found);
