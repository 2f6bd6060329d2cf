/* Starts cpuprof-resolver, sends it commands, and replaces it if it dies or stalls. */
#pragma once

#include "daemon/broker/resolver.h"
#include "daemon/broker/subprocess.h"
#include "daemon/channel/messages.h"
#include "daemon/channel/watch.h"

typedef struct Supervisor {
        ChannelWatch watch;
        Subprocess child;
        int program_fd, shared_fd, files_send_fd, files_receive_fd;
        ChildStatus *status;
        uint8_t *ring;
        uint64_t n_sent, n_awaited, last_layout_id, last_space_id;
        /* When it was last seen to make progress, and how far it had come; the time is 0 until new work is checked. */
        uint64_t progress_ns, progress_cpu_ns, last_cpu_ns, n_handled;
        uint64_t n_restarts;
        unsigned n_failures; /* in a row, with no stack unwound between */
} Supervisor;

int supervisor_init(Resolver *resolver, const char *bin_dir, Error *error);
void supervisor_deinit(Resolver *resolver);

/* Between one child and the next, commands are dropped: see supervisor_is_up(). */
void supervisor_send(Resolver *resolver, CommandType type, const void *head, size_t head_size, const void *tail,
                     size_t tail_size);
/* As supervisor_send(), for a command that has an answer. */
void supervisor_call(Resolver *resolver, CommandType type, const void *command, size_t size);
/* Those that the opener has reported so far, and that no command has claimed. */
void supervisor_discard_descriptors(void *resolver);
void supervisor_flush(Resolver *resolver);

static inline bool supervisor_is_up(const Supervisor *supervisor) {
        return supervisor->child.pid != 0;
}
