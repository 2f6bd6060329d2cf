/* Whose work is measured. The daemon opens events with its own privileges, so the kernel's check that the caller could
 * ptrace a thread is made here instead. Later, the kernel itself drops a thread's events when an exec raises it. */
#pragma once

#include "daemon/broker/procfs.h"
#include "daemon/keep/access.h"
#include "proto/base/parse.h"

#define SCOPE_THREADS_MAX 8192

typedef struct ScopeThread {
        uint32_t tid;
        int proc_fd; /* its folder in /proc, which does not pass to the next thread with its number */
} ScopeThread;

typedef struct Scope {
        Access access;
        bool is_machine;   /* all that the caller may see; else `threads` and what they start */
        uint32_t held_pid; /* a command that is measured from its exec on, or 0 */
        CpuList cpus;      /* for the machine */
        ARRAY(ScopeThread) threads;
} Scope;

/* Whether the caller may measure only their own threads. */
static inline bool scope_is_confined(const Scope *scope) {
        return !access_allows(&scope->access, OWNER_ANY);
}

void scope_deinit(Scope *scope);

/* These fail with "not-found", "denied" or "limit". */
int scope_add_process(Scope *scope, uint32_t pid, Error *error);
int scope_add_thread(Scope *scope, uint32_t tid, Error *error);
/* A child of `parent`, by the number that it has in the parent's PID namespace. */
int scope_add_command(Scope *scope, uint32_t pid, uint32_t parent, Error *error);
/* Every thread that is the caller's now, for the events that cannot be told apart by owner. */
int scope_add_own(Scope *scope, Error *error);

/* Whether the thread is still there and the caller's. Asked after its event is open, this closes the race. */
bool scope_holds(const Scope *scope, const ScopeThread *thread);
