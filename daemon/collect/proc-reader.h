/* Reads processes from /proc on a thread. Their mappings and command lines are behind a lock that a process can hold
 * for ever, as when its memory is on a file system that hangs. A read that blocks is abandoned, and until it returns
 * that process is passed over. So are all of a user who has had several such lately. */
#pragma once

#include "daemon/base/alarm.h"
#include "daemon/broker/procfs.h"

typedef struct ProcRead ProcRead;

typedef struct ProcReader {
        sd_event *event;
        uint32_t cgroup_hierarchy;
        void (*done)(void *userdata);
        void *userdata;

        Table results; /* a PID → ProcfsProcess, whose `comm` is NULL if it could not be read */
        PidList wanted;
        ProcRead *running;
        ARRAY(ProcRead *) abandoned;
        Alarm check;
} ProcReader;

/* The caller has set the first group of fields. It must not move. */
void proc_reader_init(ProcReader *reader);
void proc_reader_deinit(ProcReader *reader);

/* The process as it was read; or NULL, and then it is wanted for the next proc_reader_start(). It holds until the next
 * call. */
ProcfsProcess *proc_reader_get(ProcReader *reader, uint32_t pid);
/* Returns false if the results are there at once. Otherwise `done` comes when they are, or must be asked for again. */
bool proc_reader_start(ProcReader *reader);
/* Results are only good for the moment. */
void proc_reader_forget(ProcReader *reader);
