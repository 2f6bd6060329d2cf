/* The process table: for each PID, the program that it runs and its mappings, as of the record being handled. */
#pragma once

#include "daemon/collect/containers.h"
#include "daemon/collect/proc-reader.h"
#include "daemon/collect/timers.h"
#include "daemon/keep/timeline.h"

typedef struct LiveProcess {
        ProcessRef stored;
        Space *space;       /* NULL for a kernel thread, and after its exit */
        uint64_t start_ns;  /* CLOCK_BOOTTIME; within a tick of the kernel's own */
        uint64_t ended_ns;  /* 0 while it lives */
        uint64_t n_samples; /* since throttling was last read */
        uint64_t epoch;     /* it is read from /proc again if this is not the table's */
        bool in_exec;       /* between the first record of an exec and the last */
        bool is_unread;     /* /proc did not give its mappings, and is tried again after the next sweep */
        bool has_hint;
} LiveProcess;

typedef struct Processes {
        Timelines *timelines;
        Timers *timers;
        ProcReader reader;

        Table by_pid;  /* → LiveProcess */
        Table cgroups; /* the kernel's ID → its path */
        Containers containers;
        uint64_t epoch;
        PidList listed; /* still to be read from /proc */
        bool check_living;
        uint64_t n_hints, n_hints_refused;
} Processes;

/* The caller has set the first group of fields, and that of the reader. */
void processes_init(Processes *processes);
void processes_deinit(Processes *processes);

/* Records were missed, so nothing known can be trusted: each process is read again when it is next needed. */
void processes_invalidate(Processes *processes);
/* Forgets what no later sample can need. */
void processes_sweep(Processes *processes, uint64_t now_ns);

/* These return false while /proc is being read. Call them again after the reader's `done`. */
/* Brings the process up to date, for a sample of it or a fork. `start_ns` is 0 if it is not known. */
bool processes_fetch(Processes *processes, uint32_t pid, uint64_t start_ns);
/* Adds a few of those in `listed`. */
bool processes_fetch_listed(Processes *processes);

void processes_fork(Processes *processes, const PerfFork *fork, uint64_t time_ns);
void processes_begin_exec(Processes *processes, const PerfComm *comm, uint64_t time_ns);
void processes_map(Processes *processes, const PerfMmap *mapping, uint64_t time_ns);
void processes_end_exec(Processes *processes, const struct record_exec *exec);
void processes_exit(Processes *processes, const struct record_exit *exit);
void processes_name_cgroup(Processes *processes, const struct record_cgroup *record);

/* Returns a reference to the task's thread. `first` is its process's first argument as it was then, or "".
 * `ret_space` is NULL for a task that has no user code. */
ThreadRef processes_identify(Processes *processes, const struct record_task *task, const char *first,
                             Space **ret_space);
/* Tells the sampler about the process, until that ends or calls exec. */
void processes_hint(Processes *processes, uint32_t pid, const struct process_hint *hint);
