/* The child process, from the daemon's side: starting it, sending it commands, and replacing it if it dies or stalls.
 */
#pragma once

#include "daemon/broker/partner.h"
#include "daemon/broker/resolver.h"
#include "daemon/channel/messages.h"

typedef struct Supervisor {
        Partner partner;
        pid_t pid; /* 0 between one child and the next */
        int shared_fd, files_send_fd, files_receive_fd;
        ChildStatus *status;
        uint8_t *ring;
        uint64_t n_sent, n_awaited;
        /* When it was last seen to get on, and how far it had got; the time is 0 until the first look at new work. */
        uint64_t progress_ns, progress_cpu_ns, last_cpu_ns, n_handled;
        uint64_t n_restarts;
        unsigned n_failures; /* in a row, with no stack unwound between */
} Supervisor;

int supervisor_init(Resolver *resolver, Error *error);
void supervisor_deinit(Resolver *resolver);

/* Between one child and the next, commands are dropped: see supervisor_is_up(). */
void supervisor_send(Resolver *resolver, CommandType type, const void *head, size_t head_size, const void *tail,
                     size_t tail_size);
/* As supervisor_send(), for a command that has an answer. */
void supervisor_ask(Resolver *resolver, CommandType type, const void *command, size_t size);
/* Those that the opener has reported so far, and that no command has claimed. */
void supervisor_discard_descriptors(Resolver *resolver);
void supervisor_flush(Resolver *resolver);

static inline bool supervisor_is_up(const Supervisor *supervisor) {
        return supervisor->pid != 0;
}
