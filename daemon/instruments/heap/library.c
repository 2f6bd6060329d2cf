#include "daemon/instruments/heap/library.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "proto/base/file.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

static const unsigned char bytes[] = {
#include "daemon/instruments/heap-library.inc"
};

/* Nobody but root and the daemon's own user can have written it. A package may have stripped the one that it installs.
 */
static bool library_take(HeapLibrary *library, const char *path, bool is_installed) {
        _cleanup_free_ char *found = memory_new(char, 2 * sizeof(bytes)), *real = realpath(path, NULL);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        struct stat file;

        if (!real || fd < 0 || fstat(fd, &file) < 0 || !S_ISREG(file.st_mode) || file.st_mode & (S_IWGRP | S_IWOTH) ||
            (file.st_uid != 0 && file.st_uid != geteuid()) || read(fd, found, 2 * sizeof(bytes)) < 0 ||
            (!is_installed && memcmp(found, bytes, sizeof(bytes)) != 0))
                return false;

        const char *label = memmem(found, 2 * sizeof(bytes), HEAP_MARKER_LABEL, strlen(HEAP_MARKER_LABEL));
        if (!label)
                return false;
        library->fd = library->path ? dup3(fd, library->fd, O_CLOEXEC) : TAKE_FD(fd);
        library->marker_offset = (uint64_t) (label - found) + strlen(HEAP_MARKER_LABEL);
        free(library->path);
        library->path = TAKE_PTR(real);
        return true;
}

static void library_write(const char *path) {
        _cleanup_free_ char *temporary = string_format("%s.XXXXXX", path);
        _cleanup_close_ int fd = mkostemp(temporary, O_CLOEXEC);

        if (fd >= 0 &&
            (fd_write_all(fd, bytes, sizeof(bytes)) < 0 || fchmod(fd, 0755) < 0 || rename(temporary, path) < 0))
                unlink(temporary);
}

int heap_library_provide(HeapLibrary *library, const char *socket_path, Error *error) {
        _cleanup_free_ char *daemon = realpath("/proc/self/exe", NULL),
                            *copy = string_format("%s.heap.so", socket_path);
        _cleanup_free_ char *installed =
                string_format("%s/" RESOLVER_DIR_FROM_BINDIR "/cpuprof-heap.so", daemon ? dirname(daemon) : "");

        if (library_take(library, installed, true) || library_take(library, copy, false))
                return 0;
        library_write(copy);
        if (library_take(library, copy, false))
                return 0;
        return error_set(error, ENOENT, "unsupported", "%s is missing, and the daemon cannot write %s", installed,
                         copy);
}

void heap_library_deinit(HeapLibrary *library) {
        if (library->path)
                close(library->fd);
        free(TAKE_PTR(library->path));
}
