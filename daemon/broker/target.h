/* The memory of one process, from one exec to the next. Any of these may block for ever. */
#pragma once

#include "daemon/broker/procfs.h"
#include "daemon/channel/memory.h"

/* The event loop sets the first fields, and the descriptors to -1. */
typedef struct Target {
        struct record_task task;
        const char *signature;
        uint64_t signature_address;
        uint64_t vdso_address; /* 0 if it is not known */

        int dir_fd, memory_fd; /* opened once, at the first read that is allowed */
} Target;

void target_deinit(Target *target);
/* Fills in the outcome, and the blocks that it can. */
void target_read(Target *target, const MemoryRequest *request, MemoryAnswer *answer);
