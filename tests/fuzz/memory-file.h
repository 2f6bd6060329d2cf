/* Input for a parser that wants a descriptor. */
#pragma once

#include <sys/mman.h>

#include "proto/base/file.h"
#include "proto/base/macro.h"

static inline int memory_file(const void *bytes, size_t size) {
        int fd = memfd_create("input", MFD_CLOEXEC);

        if (fd < 0 || fd_write_all(fd, bytes, size) < 0)
                abort();
        return fd;
}
