/* The process table: for each PID, the program that it runs and its mappings, as of the record being handled. */
#pragma once

#include "daemon/collect/procfs.h"
#include "daemon/collect/timers.h"
#include "daemon/keep/store.h"

typedef struct LiveProcess {
        Image *image;
        Space *space;
        uint64_t start_ns; /* CLOCK_BOOTTIME; within a tick of the kernel's own */
        uint64_t ended_ns; /* 0 while it lives */
        uint64_t epoch;    /* it is read from /proc again if this is not the table's */
        bool in_exec;      /* between the first record of an exec and the last */
} LiveProcess;

typedef struct Processes {
        Store *store;
        Timers *timers;
        const uint64_t *unix_offset_ns;
        uint32_t cgroup_hierarchy;
        Table by_pid;  /* → LiveProcess */
        Table cgroups; /* the kernel's ID → its path */
        Image *interrupts, *outside;
        uint64_t epoch;
        PidList unread; /* still to be read from /proc */
        bool check_living;
} Processes;

void processes_init(Processes *processes, Store *store, Timers *timers, const uint64_t *unix_offset_ns);
void processes_deinit(Processes *processes);

/* Records were missed, so nothing known can be trusted: each process is read again when it is next needed. */
void processes_doubt(Processes *processes);
/* Lists all processes, for processes_read_some(), which returns whether any are left. */
void processes_list(Processes *processes);
bool processes_read_some(Processes *processes);
/* Forgets what no later sample can need. */
void processes_sweep(Processes *processes, uint64_t now_ns);

void processes_fork(Processes *processes, const PerfFork *record, uint64_t time_ns);
void processes_begin_exec(Processes *processes, const PerfComm *comm, uint64_t time_ns);
void processes_map(Processes *processes, const PerfMmap *mapping, uint64_t time_ns);
void processes_end_exec(Processes *processes, const struct record_exec *exec);
void processes_exit(Processes *processes, const struct record_exit *exit);
void processes_name_cgroup(Processes *processes, const struct record_cgroup *record);

/* Returns a reference to the task's actor. `ret_space` is NULL for a task that is no user process. */
ActorRef processes_identify(Processes *processes, const struct record_task *task, Space **ret_space);
