/* The root folders of sampled processes. Each is kept for a few seconds, so that files can still be found in a
 * container that has just exited, or for a process that was too brief to be asked. */
#pragma once

#include <stdbool.h>

#include "daemon/broker/opener/request.h"
#include "proto/base/array.h"

typedef struct Root {
        int fd;
        RootId id;
        uint64_t used_ns;
} Root;

typedef struct Roots {
        Root own;
        ARRAY(Root) others;
} Roots;

void roots_init(Roots *roots);
void roots_deinit(Roots *roots);

/* These return NULL, or a root that holds until the next call. */
const Root *roots_of_process(Roots *roots, pid_t pid);
/* By way of the process if it lives, and else by `origin->root`. */
const Root *roots_of_origin(Roots *roots, const Origin *origin);

/* Closes the unused, as they keep file systems busy. Returns the milliseconds until it is next due, or -1. */
int roots_expire(Roots *roots);
