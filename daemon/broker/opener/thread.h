/* The thread that opens users' files. It shares nothing with the rest of the daemon but a socket, not even the table of
 * descriptors, since closing a file can hang as well as opening it. So it can be abandoned at any point. */
#pragma once

#include <pthread.h>

/* Returns our end of the socket; the thread ends when that is closed. Descriptors are sent over `files_fd`. */
int opener_thread_start(int files_fd, pthread_t *ret_thread);
