#include "daemon/broker/opener/roots.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"

#define ROOTS_MAX 64
#define KEEP_MSEC 3000

static Root root_open(const char *path) {
        Root root = { .fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) };
        struct statx status;

        if (root.fd >= 0 &&
            statx(root.fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &status) == 0)
                root.id = (RootId){ makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino,
                                    status.stx_mnt_id };
        return root;
}

void roots_init(Roots *roots) {
        *roots = (Roots){ .own = root_open("/") };
}

void roots_deinit(Roots *roots) {
        closep(&roots->own.fd);
        ARRAY_FOREACH(root, &roots->others)
                closep(&root->fd);
        array_deinit(&roots->others);
}

static Root *roots_find(Roots *roots, RootId id) {
        if (memcmp(&roots->own.id, &id, sizeof(id)) == 0)
                return &roots->own;
        ARRAY_FOREACH(root, &roots->others)
                if (memcmp(&root->id, &id, sizeof(id)) == 0)
                        return root;
        return NULL;
}

const Root *roots_of_process(Roots *roots, pid_t pid) {
        char path[32];

        snprintf(path, sizeof(path), "/proc/%d/root", pid);
        Root opened = root_open(path);
        if (opened.fd < 0)
                return NULL;

        Root *root = roots_find(roots, opened.id);
        if (root)
                close(opened.fd);
        else {
                if (roots->others.n == ROOTS_MAX) {
                        close(roots->others.items[0].fd);
                        array_remove(&roots->others, 0, 1);
                }
                array_push(&roots->others, opened);
                root = &roots->others.items[roots->others.n - 1];
        }
        root->used_ns = clock_now_ns(CLOCK_MONOTONIC);
        return root;
}

const Root *roots_of_origin(Roots *roots, const Origin *origin) {
        const Root *root = NULL;

        if (!origin->ended)
                root = roots_of_process(roots, origin->pid) ?: roots_of_process(roots, origin->tid);
        return root ?: roots_find(roots, origin->root);
}

int roots_expire(Roots *roots) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        for (size_t i = roots->others.n; i-- > 0;)
                if (now_ns - roots->others.items[i].used_ns >= KEEP_MSEC * NS_PER_MSEC) {
                        close(roots->others.items[i].fd);
                        array_remove(&roots->others, i, 1);
                }
        return roots->others.n > 0 ? KEEP_MSEC : -1;
}
