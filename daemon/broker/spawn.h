/* Other runs of this same program, for work that must be able to fail or hang by itself. */
#pragma once

#include <systemd/sd-event.h>

/* `fds` become descriptors 3, 4 and so on. Returns the PID. */
pid_t spawn_self(char *const arguments[], const int *fds, size_t n_fds);
/* Kills it, and reaps it whenever it ends: one that a file system holds may not for a long time. */
void spawn_abandon(sd_event *event, pid_t pid);
