/* Runs of cpuprof-resolver, as the resolver, for a download or for a container's names. */
#pragma once

#include <systemd/sd-event.h>

#include "proto/base/error.h"

/* The owner sets the first two fields. It must not move while it runs. */
typedef struct Subprocess {
        void (*exited)(void *userdata, const siginfo_t *info);
        void *userdata;
        pid_t pid; /* 0 unless it runs */
        sd_event_source *source;
} Subprocess;

/* Returns a descriptor of the program, which stays the same program when an upgrade replaces its file. `bin_dir` is the
 * daemon's folder; NULL finds that out. */
int subprocess_open_program(const char *bin_dir, Error *error);

/* `fds` become descriptors 3, 4 and so on. The last is that of the program. */
int subprocess_start(Subprocess *process, sd_event *event, char *const arguments[], const int *fds, size_t n_fds);
/* Likewise, for a thread that waits for it by itself. */
pid_t subprocess_spawn(char *const arguments[], const int *fds, int n_fds);
/* `exited` is not called. It is reaped whenever it ends, which a hung file system can delay for ever. */
void subprocess_kill(Subprocess *process, int wait_msec);
