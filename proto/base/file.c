#include "proto/base/file.h"

#include <fcntl.h>

#include "proto/base/array.h"
#include "proto/base/macro.h"

int file_read(int dir_fd, const char *path, size_t max_bytes, char **ret_text, size_t *ret_size) {
        _cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        Bytes text = {};
        ssize_t n;

        if (fd < 0)
                return -errno ?: -EIO;
        do {
                array_reserve(&text, 4 * KIB);
                n = TEMP_FAILURE_RETRY(read(fd, text.items + text.n, text.allocated - text.n));
                if (n < 0 || text.n + (size_t) n > max_bytes) {
                        int r = n < 0 ? -errno : -EFBIG;

                        free(text.items);
                        return r ?: -EIO;
                }
                text.n += (size_t) n;
        } while (n > 0);

        text.items[text.n] = 0;
        *ret_text = text.items;
        if (ret_size)
                *ret_size = text.n;
        return 0;
}

int file_read_line(const char *path, char **ret_line) {
        int r = file_read(AT_FDCWD, path, 64 * KIB, ret_line, NULL);

        if (r == 0)
                (*ret_line)[strcspn(*ret_line, "\n")] = 0;
        return r;
}

int fd_write_all(int fd, const void *bytes, size_t size) {
        for (size_t done = 0; done < size;) {
                ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *) bytes + done, size - done));

                if (n < 0)
                        return -errno;
                done += (size_t) n;
        }
        return 0;
}
