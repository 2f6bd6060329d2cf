/* What is left to the process that parses users' files: its memory, and the descriptors that it is handed. */
#pragma once

#include "proto/base/error.h"

/* Gives up every capability, for good. */
int sandbox_drop_privileges(Error *error);
/* That, and every system call that could open, start, signal or change anything. It can send only on this socket. */
int sandbox_enter(int socket_fd, Error *error);
