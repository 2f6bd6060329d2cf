/* Placing uprobes and taking them away. Both wait for the kernel, so neither is for the event loop. */
#pragma once

#include <bpf/libbpf.h>
#include <sys/types.h>

#include "proto/base/array.h"

/* The probes last as long as these descriptors. */
typedef ARRAY(int) Uprobes;

typedef struct UprobeProgram {
        int fd;
        bool is_multi; /* one link holds all the probes of a file; else each is a perf event */
} UprobeProgram;

/* Before the program is loaded. Returns `is_multi`. */
bool uprobes_prepare(struct bpf_program *program);
/* For all threads of the process; with a `pid` of 0, for whoever maps the file. After a failure some may be in place.
 */
int uprobes_place(Uprobes *uprobes, UprobeProgram program, int file_fd, pid_t pid, const uint64_t *offsets,
                  const uint64_t *cookies, size_t n);
void uprobes_remove(Uprobes *uprobes);
/* Likewise, on a thread of its own. */
void uprobes_remove_later(Uprobes *uprobes);
