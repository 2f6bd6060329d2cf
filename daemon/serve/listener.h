/* The listening socket: the one that systemd passes, or else one of our own. */
#pragma once

#include <sys/types.h>

#include "proto/base/error.h"

typedef struct Listener {
        int fd;
        char *path; /* NULL if it is systemd's */
        ino_t inode;
} Listener;

/* Replaces a stale socket, but not one that a daemon answers on, nor any other file. */
int listener_open(Listener *listener, const char *path, Error *error);
void listener_close(Listener *listener);
