/* Whole small files, such as those of /proc and /sys. */
#pragma once

#include <stddef.h>

/* The text is followed by a NUL. A file of more than `max_bytes` gives -EFBIG. `ret_size` may be NULL. */
int file_read(int dir_fd, const char *path, size_t max_bytes, char **ret_text, size_t *ret_size);
/* As file_read(), without the newline at the end. */
int file_read_line(const char *path, char **ret_line);
/* Goes on after short writes and signals. */
int fd_write_all(int fd, const void *bytes, size_t size);
