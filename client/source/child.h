/* A helper process: ssh, or a private daemon. What it writes to stderr is kept off the
 * terminal, to be quoted if it fails. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef struct Child {
        pid_t pid; /* 0 if there is none, or it has been reaped */
        int stderr_fd;
} Child;

#define CHILD_NONE ((Child){ .stderr_fd = -1 })

/* `io_fd` becomes its stdin and stdout. With -1 it gets neither, nor the terminal's signals. */
int child_start(Child *child, const char *const *argv, int io_fd);
bool child_has_exited(Child *child);
/* Ends it, and waits for that. */
void child_stop(Child *child);

/* The last line of its stderr, without the program's name; "" if there is none. Returns a place in `buffer`. */
const char *child_last_error(const Child *child, char *buffer, size_t size);
