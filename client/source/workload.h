/* The command that is measured. It runs as the caller, with their terminal and environment, but is held before its exec
 * until the daemon is ready, so that its first instruction is seen. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "proto/base/error.h"

/* All zeroes is none. */
typedef struct Workload {
        pid_t pid;
        const char *name;
        int gate_fd;
        bool is_past_gate, released, ended;
        int status; /* as a shell gives it: 127 if it was not found, 128 and the number after a signal */
        struct rusage usage;
} Workload;

typedef enum WorkloadHold {
        HOLD_BEFORE_EXEC,
        HOLD_AFTER_EXEC,    /* its program is mapped */
        HOLD_AFTER_LOADING, /* so is its C library */
} WorkloadHold;

/* `argv` ends in NULL, and must outlive the workload. */
int workload_prepare(Workload *workload, char **argv, Error *error);
/* One that was never released does not run; one that still runs is told to end. */
void workload_deinit(Workload *workload);

/* Lets it go as far as that, and no further. Where ptrace is forbidden, it stays before its exec. */
int workload_advance(Workload *workload, WorkloadHold hold, Error *error);
/* Returns once the exec has succeeded or failed. */
int workload_release(Workload *workload, Error *error);
bool workload_has_ended(Workload *workload);
/* Gives it a moment to act on `signal`, if that is not 0, and then terminates it. Ending by that SIGTERM counts as
 * success. */
void workload_end(Workload *workload, int signal);

/* The exit status for a command of ours that has measured this workload, and `failed` or not. */
int workload_status(const Workload *workload, bool failed);
/* The words as an allocated line that a shell would take. */
char *workload_describe(char **argv);
/* Whether running this program, found as execvp() would, makes a process that its user cannot trace. */
bool workload_gains_privileges(const char *name);
